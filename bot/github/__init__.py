"""Talking to GitHub: auth, limits, typed replies, and writes that are safe to repeat."""
