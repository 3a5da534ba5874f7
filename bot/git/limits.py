"""The engine's limits. docs/operators/security.md lists them for users."""

MIB = 1024 * 1024

COMMITS_PER_PICK = 250
COMMITS_PER_RANGE = 250_000
MERGED_BLOB_BYTES = 64 * MIB
FETCH_BYTES = 1024 * MIB
COMMIT_BYTES = 64 * 1024
PATHS_PER_CHANGE = 250_000

# For a PR that is not merged, which anyone may have written.
PULL_COMMITS_BYTES = 1 * MIB
PULL_PATHS = 10_000

# Past one of these, a file is compared by its id.
FILE_LINES = 500_000
PATCH_LINES = 20_000
PATCH_BYTES = 2 * MIB
CHANGE_LINES = 50_000
COMPARISON_BYTES = 48 * MIB

# Of diffs in memory: what a job may have without waiting, the most that it gets of the pool, and
# the pool.
OWN_BYTES = 2 * MIB
SHARE_BYTES = 12 * MIB
POOL_BYTES = 36 * MIB

LOCAL_SECONDS = 120
NETWORK_SECONDS = 300
SILENT_SECONDS = 60

CHAIN_LENGTH = 10
SEARCH_COMMITS = 5_000
SEARCH_SECONDS = 10
SEARCH_MERGES = 100
# Of one prerequisite, that are different on the target.
SEARCH_FILES = 100
