"""A real etcd and kube-apiserver for tests, and the tools to test a controller against them.

Names are loaded on first use, because pytest imports this package at every start.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
