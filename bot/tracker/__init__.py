"""A release's tracker issue: opening it, its phases, and its live board."""
