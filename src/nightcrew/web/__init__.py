"""The webhook receiver, set-up, the HTTP API and the dashboard."""
