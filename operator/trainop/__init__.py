"""A Kubernetes operator for distributed training."""
