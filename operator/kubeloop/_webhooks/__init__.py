"""Webhooks, and the HTTP server that they share with probes and metrics."""
