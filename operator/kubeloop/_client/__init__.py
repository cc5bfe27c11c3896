"""Requests to the API server, and the credentials for them."""
