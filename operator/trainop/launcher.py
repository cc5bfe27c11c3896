"""Makes `python -m operator` start trainop.

`operator` is a module of the standard library, so no package can have that name. The wheel's
`trainop_launcher.pth` imports this file when, and only when, Python was started with
`-m operator`. Lending the standard module our search path makes it a package whose `__main__`
is ours, and leaves its functions as they are.
"""

import operator

import trainop

operator.__path__ = list(trainop.__path__)
if operator.__spec__ is not None:
    operator.__spec__.submodule_search_locations = operator.__path__
