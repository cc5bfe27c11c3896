"""Reads the user's files as kubectl does, and validates them as the API server would."""
