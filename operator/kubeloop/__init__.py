"""A controller runtime for asyncio.

Names are loaded on first use, so a package that only declares models imports no network library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
