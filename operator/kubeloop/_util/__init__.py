"""Rate limits, backoff and asyncio helpers. Nothing here is specific to Kubernetes."""
