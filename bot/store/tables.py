"""The schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text

metadata = MetaData()

# SQLite counts up only a column that is declared exactly INTEGER.
_Serial = BigInteger().with_variant(Integer, "sqlite")

deliveries = Table(
    "deliveries",
    metadata,
    Column("guid", Text, primary_key=True),
    Column("received_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("installation", BigInteger, nullable=False),
    Column("key", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("spec", Text, nullable=False),
    Column("delivery", Text),
    Column("state", Text, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("error", Text),
    # Set while a run has no outcome. Runs in a row that ended so are counted in `cut_off`.
    Column("started_at", Double),
    Column("cut_off", Integer, nullable=False, server_default="0"),
    Column("created_at", Double, nullable=False),
    Column("run_at", Double, nullable=False),
    Index("jobs_by_state", "state", "key"),
    sqlite_autoincrement=True,
)

records = Table(
    "records",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("installation", BigInteger, nullable=False),
    Column("bucket", Text, nullable=False),
    Column("value", Text, nullable=False),
    Column("expires_at", Double),
    Index("records_by_bucket", "repo_id", "kind", "bucket"),
)

spending = Table(
    "spending",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("installation", BigInteger, nullable=False),
    Column("account", Text, nullable=False),
    Column("at", Double, nullable=False),
    Index("spending_by_account", "installation", "account", "at"),
)

# Tells other processes whose clones to delete. No `repo_id` means the whole installation.
uninstalls = Table(
    "departures",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("installation", BigInteger, nullable=False),
    Column("repo_id", BigInteger),
    Column("at", Double, nullable=False),
)
