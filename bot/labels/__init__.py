"""The label gate: its check, its comment, and the commands that set labels."""
