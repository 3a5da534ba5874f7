"""What GitHub stores, and the acts that change it and send webhooks."""
