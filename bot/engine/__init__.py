"""Exact cherry-picks, and the check that a PR is one. See docs/developers/engine.md."""
