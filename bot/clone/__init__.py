"""`pickwick pick`: a pick that a person makes and finishes in their own clone."""
