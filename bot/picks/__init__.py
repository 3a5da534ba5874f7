"""Cherry-picks: the request, its life, the pick PR, and the check that it is faithful."""
