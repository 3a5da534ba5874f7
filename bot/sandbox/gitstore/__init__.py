"""Bare repositories, handled in-process where a git process would cost milliseconds."""
