"""The check of the Python API tells a compatible change from one that breaks a caller."""

import pytest

from tests.integration.released.python_api import breaks, describe


def released(a, b=1, *, c=None, **rest): ...


async def awaited(a, b=1, *, c=None, **rest): ...


@pytest.mark.parametrize(
    ("current", "problems"),
    [
        (released, []),
        (lambda a=0, b=1, c=None, d=2, *more, e=3, **rest: 0, []),
        (lambda a, b=1, **rest: 0, ["c is gone"]),
        (lambda a, b=1, *, c=None: 0, ["**rest is gone"]),
        (lambda x, b=1, *, c=None, **rest: 0, ["a is gone", "x is new and required"]),
        (lambda a, d=2, b=1, *, c=None, **rest: 0, ["b has left position 2"]),
        (lambda a, *, b=1, c=None, **rest: 0, ["b has left position 2"]),
        (lambda a, /, b=1, *, c=None, **rest: 0, ["a can no longer be passed by name"]),
        (lambda a, b, *, c=None, **rest: 0, ["b is required now"]),
        (lambda a, b=2, *, c=None, **rest: 0, ["the default of b was 1, and is 2"]),
        (lambda a, b=1, *, c=None, d, **rest: 0, ["d is new and required"]),
        (None, ["it can no longer be called"]),
    ],
)
def test_a_function(current, problems):
    assert breaks(describe(released), current) == problems


def test_a_function_that_must_now_be_awaited():
    (problem,) = breaks(describe(released), awaited)
    assert "and is async def" in problem


class Released(Exception):
    def __init__(self, code):
        self.code = code

    def retry(self, times): ...


class Rewritten(Released):
    def __init__(self, code, reason=""): ...

    @property
    def code(self): ...


class Broken:
    def __init__(self, code):
        self._code = code

    def retry(self): ...


def test_a_class():
    assert breaks(describe(Released), Rewritten) == []
    assert breaks(describe(Released), Broken) == [
        "it is no longer a subclass of builtins.Exception",
        "code: it is gone",
        "retry: times is gone",
    ]
