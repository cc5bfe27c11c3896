"""CustomResourceDefinitions from models, and the same checks without a cluster."""
