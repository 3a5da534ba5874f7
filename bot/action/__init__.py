"""Pickwick as a GitHub Action: one event, run to its end with a temporary database."""
