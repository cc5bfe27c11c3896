"""Builds the pods, services and events of a job. Pure functions only."""
