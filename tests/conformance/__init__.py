"""Checks recorded sandbox traffic against GitHub's published API descriptions."""
