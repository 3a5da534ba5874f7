"""What every feature is built from: its router, its jobs' context, its messages."""
