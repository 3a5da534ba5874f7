"""The database: a queue and an index. GitHub itself is the record."""
