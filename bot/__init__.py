"""Pickwick: a GitHub App for projects with release branches."""

__version__ = "0.1.0"
