"""`make chaos`: real processes, killed at random, against a GitHub that keeps failing."""
