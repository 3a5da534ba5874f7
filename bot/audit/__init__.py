"""The release audit."""
