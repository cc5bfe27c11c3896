"""Unwraps the exception groups that `asyncio.TaskGroup` raises."""

from collections.abc import Iterator
from contextlib import contextmanager


def sole_cause(error: BaseException, *, or_first: bool = False) -> BaseException:
    """Return the exception inside an exception group, however deeply it is nested.

    Several exceptions of one type count as one, since tasks often fail together for one reason.
    If the types differ, the group is returned whole so that nothing is hidden, unless `or_first`
    asks for its first exception. An exception that is not a group is returned as it is.
    """
    if not isinstance(error, BaseExceptionGroup):
        return error
    causes = [sole_cause(member, or_first=or_first) for member in error.exceptions]
    return causes[0] if or_first or len({type(cause) for cause in causes}) == 1 else error


@contextmanager
def unwrapping_task_group() -> Iterator[None]:
    """Raise the only error of a task group that runs a caller's block, without the group.

    Unlike `sole_cause`, this keeps a group that the caller's block itself raised.
    """
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
        raise error from error.__cause__
