"""The release notes."""
