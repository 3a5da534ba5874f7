"""Durable jobs: one ledger and one retry policy, above two runners."""
