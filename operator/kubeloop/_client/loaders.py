"""kubernetes-asyncio's readers of in-cluster settings and credentials, without the rest of it.

Importing any part of that library imports its whole generated API, which is over a third of a
controller's memory and which the readers never use. So they are imported under empty stand-ins
for their parent packages. `sys.modules` is then put back, and whoever imports the library later
gets the real one.
"""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = [
    "Configuration",
    "KubeConfigLoader",
    "KubeConfigMerger",
    "OpenIDRequestor",
    "incluster_config",
]

_LIBRARY = "kubernetes_asyncio"


@contextmanager
def _without_generated_api() -> Iterator[None]:
    if _LIBRARY in sys.modules:
        yield
        return
    try:
        for name in (_LIBRARY, f"{_LIBRARY}.client"):
            if (spec := importlib.util.find_spec(name)) is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            sys.modules[name] = package = importlib.util.module_from_spec(spec)
        settings = importlib.import_module(f"{_LIBRARY}.client.configuration")
        vars(package).update(Configuration=settings.Configuration, ApiClient=object)
        yield
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == _LIBRARY]:
            del sys.modules[name]


with _without_generated_api():
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config import incluster_config
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
    from kubernetes_asyncio.config.openid import OpenIDRequestor
