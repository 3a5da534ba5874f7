"""The check that everyone behind a PR has signed the contributor licence agreement."""
