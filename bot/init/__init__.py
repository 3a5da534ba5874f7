"""`pickwick init`: a first config and workflow for a clone, with another bot's settings."""
