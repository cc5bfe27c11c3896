"""Lets a type checker work out a status's type from a controller's model.

Python cannot spell "the type of R's `status` field". But a method whose `self` is a
`ControllerOf[HasStatus[S]]` has `S` solved when it is bound, before its arguments are checked.
"""

from typing import Protocol, TypeVar

T_co = TypeVar("T_co", covariant=True)


class HasStatus(Protocol[T_co]):
    """An object whose status has this type."""

    @property
    def status(self) -> T_co: ...


class ControllerOf(Protocol[T_co]):
    """A controller of this model. Unlike `Controller`, it is covariant."""

    @property
    def _model(self) -> type[T_co]: ...
