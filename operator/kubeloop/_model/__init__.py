"""Typed Kubernetes objects and errors. It loads no network library."""
