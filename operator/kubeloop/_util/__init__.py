"""Rate limits and asyncio helpers. They know nothing of Kubernetes."""
