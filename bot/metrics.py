"""Prometheus metrics. No label holds the name of a repository or a person."""

from prometheus_client import Counter, Gauge, Histogram

WEBHOOKS = Counter("pickwick_webhooks", "Deliveries, by what became of them", ["outcome"])
JOBS = Counter("pickwick_jobs", "Job runs, by how they ended", ["kind", "outcome"])
JOB_LATENCY = Histogram(
    "pickwick_job_latency_seconds",
    "From when a job was due until it ended",
    ["kind"],
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
)
QUEUE_DEPTH = Gauge("pickwick_queue_depth", "Stored jobs that have not succeeded", ["state"])
QUEUE_AGE = Gauge("pickwick_queue_age_seconds", "How long the oldest due job has been due")
API_CALLS = Counter("pickwick_api_calls", "Calls to GitHub", ["method", "status"])
API_REMAINING = Gauge(
    "pickwick_api_remaining", "Calls left this hour, as GitHub last said", ["installation"]
)
API_PAUSED_UNTIL = Gauge(
    "pickwick_api_paused_until", "The end of the last pause that GitHub ordered", ["installation"]
)
