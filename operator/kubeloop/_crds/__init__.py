"""Generates CustomResourceDefinitions from models, and checks their rules without a cluster."""
