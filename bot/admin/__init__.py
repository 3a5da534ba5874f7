"""What an operator runs once, or when something is wrong: `setup` and `doctor`."""
