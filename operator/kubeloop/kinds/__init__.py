"""Kubernetes' built-in kinds, with every field, to read and to write.

The groups are core, apps, batch, networking, policy and RBAC. Each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
