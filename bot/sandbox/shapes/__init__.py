"""The JSON in which GitHub shows its records, in replies and in webhooks."""
