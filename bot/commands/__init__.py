"""Commands in comments: finding them, their grammar, help, and the one reply to each."""
