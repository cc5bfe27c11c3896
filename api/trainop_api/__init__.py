"""The job API as pydantic models, from which the CRDs are generated.

The models decode any job that a cluster may have stored, even an invalid one. `violations` returns
the validation rules that a job breaks. Names are loaded on first use, so an operator
has only the kinds that it serves in memory.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
