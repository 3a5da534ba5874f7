"""Pickwick: a GitHub App for projects with release branches."""
