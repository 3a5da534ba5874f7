"""HTTP only: the webhook, health and metrics."""
