"""Run an event to its end. It needs no HTTP server."""
