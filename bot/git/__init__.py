"""Git without a checkout: objects, diffs, merges and pushes. It calls no GitHub API."""
