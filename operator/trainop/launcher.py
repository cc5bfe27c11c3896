"""Makes `python -m operator` start trainop.

`operator` is a module of the standard library, so no package can have that name. The wheel's
`trainop_launcher.pth` imports this file when, and only when, Python was started with
`-m operator`. Giving the standard module trainop's `__path__` turns it into a package, in which
Python finds our `__main__`. Its functions are unchanged.
"""

import operator

import trainop

operator.__path__ = list(trainop.__path__)
if operator.__spec__ is not None:
    operator.__spec__.submodule_search_locations = operator.__path__
