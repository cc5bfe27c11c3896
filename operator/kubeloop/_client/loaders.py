"""Imports kubernetes-asyncio's configuration loaders without its generated API.

Importing any part of that library imports the whole generated API, which is over a third of a
controller's memory and which the loaders never use. So they are imported with empty stand-ins for
their parent packages. `sys.modules` is restored afterwards, so a later import gets the real
library. If a release of the library does not load this way, it is imported normally.
"""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["Configuration", "KubeConfigLoader", "incluster_config"]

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


try:
    with _without_generated_api():
        from kubernetes_asyncio.client import Configuration
        from kubernetes_asyncio.config import incluster_config
        from kubernetes_asyncio.config.kube_config import KubeConfigLoader
except Exception:  # The loaders need something that the stand-ins lack.
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config import incluster_config
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader
