"""HTTP only: the webhook, health, and asking GitHub for missed deliveries."""
