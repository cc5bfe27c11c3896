"""Finds the exceptions that matter in a log: the real ones, and not those that only wrap them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trainop.jobs.diagnosis.errors import Error, Fate
from trainop.jobs.diagnosis.patterns import match_category
from trainop.jobs.diagnosis.tracebacks import Link, Traceback
from trainop_api import FailureCategory

# These say that a worker ended or that the process was told to stop, and never why.
_WRAPPERS = (
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError",
    "torch.distributed.elastic.multiprocessing.api.SignalException",
    "torch.multiprocessing.spawn.ProcessExitedException",
    "torch.multiprocessing.spawn.ProcessRaisedException",
    "KeyboardInterrupt",
)
_WRAPPER_NAMES = frozenset(name.rpartition(".")[2] for name in _WRAPPERS)
# Programs catch these in their normal course, and do real work in the handler.
_CONTROL_FLOW = ("StopIteration", "Empty", "FileNotFoundError", "KeyError")
_DETAILS_MATCHED = 40


def real_exceptions(chain: Sequence[Traceback]) -> Iterator[Error]:
    """Yield what one printed report comes down to: one error, or one for each member of a group."""
    if (fate := _fate_of(chain)) is None:
        return
    errors: list[Error] = []
    earlier: Error | None = None
    for each in chain:
        if each.link is Link.MEMBER and earlier:
            errors.append(earlier)
        if each.link in (Link.MEMBER, Link.ORIGINAL):
            earlier = None
        if _is_wrapper(each):
            earlier = None
            continue
        error = Error(each.line, fate, _category(each), each.frames, each.details)
        earlier = _combine(earlier, error, each.link) if earlier else error
    errors += [earlier] if earlier else []
    members = [each for each in errors if "ExceptionGroup" not in _name(each)]
    # A group's first member is to win, and of errors that are not surely fatal the last one does.
    yield from (members if fate is Fate.FATAL else members[::-1]) or errors[:1]


def _fate_of(chain: Sequence[Traceback]) -> Fate | None:
    """Return the fate of the outermost exception. What it carries was caught on the way."""
    outermost = chain[0]
    for each in chain[1:]:
        if each.link in (Link.MEMBER, Link.ORIGINAL):
            break
        outermost = each
    if outermost.fate and outermost.name.endswith("CalledProcessError"):
        return Fate.ASIDE  # The command's own error, if it printed one, says more.
    return outermost.fate


def _combine(earlier: Error, later: Error, link: Link | None) -> Error:
    """Return the error that a chain of two stands for."""
    if link is Link.CONTEXT:
        if _name(earlier) in _CONTROL_FLOW or earlier.category is FailureCategory.MISSING_MODULE:
            return later  # A fallback went wrong.
        if later.category is FailureCategory.LOST_PEER and earlier.category is not later.category:
            return earlier  # A `finally` tried to reach peers that had given up by then.
    if later.category is FailureCategory.EXCEPTION:
        return replace(later, category=earlier.category)
    return later


def _category(traceback: Traceback) -> FailureCategory:
    message = "\n".join([traceback.line.text, *traceback.details[:_DETAILS_MATCHED]])
    return match_category(message) or FailureCategory.EXCEPTION


def _is_wrapper(traceback: Traceback) -> bool:
    if traceback.name.rpartition(".")[2] in _WRAPPER_NAMES:
        return True
    # The text may start in the middle of a wrapper's name.
    return not traceback.frames and any(name.endswith(traceback.name) for name in _WRAPPERS)


def _name(error: Error) -> str:
    return error.line.text.partition(":")[0].rpartition(".")[2]
