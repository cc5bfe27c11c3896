"""What a job does when a pod fails."""

import re
from typing import Annotated

from kubeloop import Int32, Int64, Keywords, Marker, Model, Rule
from trainop_api.categories import FailureCategory
from trainop_api.rules import MAX_FAILURE_RULES, NOT_NEGATIVE, one_of

_NOT_EMPTY = Rule("size(self) > 0", "must have at least one entry", len)
_MODULE_NAME = r"^[A-Za-z_][A-Za-z0-9_]*([.][A-Za-z_][A-Za-z0-9_]*)*$"
_MATCHERS = ("onExitCodes", "onPodConditions", "onCategories")


class OnExitCodes(Model):
    """Matches a pod by the exit code of a container that failed."""

    container_name: Annotated[str | None, Keywords(maxLength=63)] = None
    """The container to look at. By default any container of the template, init containers too."""

    operator: Annotated[str, one_of("In", "NotIn")]
    """In matches the listed codes, and NotIn all the others."""

    values: Annotated[tuple[Int32, ...], _NOT_EMPTY, Keywords(maxItems=255)]
    """The exit codes. With In, 0 may not be among them."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            Rule(
                "self.operator != 'In' || !(0 in self.values)",
                "0 is a success and never matches In: remove it",
                lambda matcher: matcher["operator"] != "In" or 0 not in matcher["values"],
                field=".values",
            )
        ]


class OnPodCondition(Model):
    """Matches a pod by one of its conditions."""

    type: str
    """The condition's type, such as DisruptionTarget."""

    status: Annotated[str, one_of("True", "False", "Unknown")] = "True"
    """The condition's status: True (the default), False or Unknown, in quotes."""


class FailureRule(Model):
    """What to do about one type of failure. It has exactly one matcher."""

    action: Annotated[str, one_of("FailJob", "Ignore", "Count")]
    """FailJob fails the job. Count restarts it, and counts towards backoffLimit. Ignore restarts
    it without counting."""

    on_exit_codes: OnExitCodes | None = None
    """Matches by the exit code of a container that failed."""

    on_pod_conditions: Annotated[
        tuple[OnPodCondition, ...] | None, _NOT_EMPTY, Keywords(maxItems=20)
    ] = None
    """Matches a pod that has any of these conditions."""

    on_categories: Annotated[
        tuple[Annotated[str, one_of(*map(str, FailureCategory))], ...] | None,
        _NOT_EMPTY,
        Keywords(maxItems=20),
    ] = None
    """Matches a failure of any of these categories, as in status.lastFailure.category."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            Rule(
                " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in _MATCHERS) + " == 1",
                "must have exactly one of onExitCodes, onPodConditions and onCategories",
                lambda rule: sum(name in rule for name in _MATCHERS) == 1,
            )
        ]


ModuleName = Annotated[
    str,
    Keywords(maxLength=200),
    Rule(
        f"self.matches('{_MODULE_NAME}')",
        "must be a name that Python can import, such as torch.distributed",
        lambda name: re.fullmatch(_MODULE_NAME, name),
    ),
]


class FailurePolicy(Model):
    """What restarts after a failure, and when a job counts as stuck."""

    restart_scope: Annotated[str | None, one_of("Pod", "Gang")] = None
    """Pod (the default) replaces the pod that failed. Gang replaces all pods, as a new attempt.
    It can be edited only while the job is suspended."""

    restart_strategy: Annotated[str | None, one_of("Recreate", "InPlace")] = None
    """How a gang restarts. Recreate (the default) deletes all pods. InPlace keeps the healthy pods
    and restarts their processes. It can be edited only while the job is suspended."""

    stop_grace_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """When all ranks restart, the survivors get this long from SIGTERM to SIGKILL. The default and
    the most is the pod's terminationGracePeriodSeconds."""

    recreate_after_restarts: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """After this many restarts in place with no 10 minutes of running between them, the next one
    recreates all pods. The default is 3, and 0 turns it off."""

    preload_modules: Annotated[tuple[ModuleName, ...] | None, Keywords(maxItems=32)] = None
    """With InPlace, the process for the next attempt starts early and imports these Python modules.
    That takes the memory of a second interpreter, and needs a command that begins with python."""

    rules: Annotated[
        tuple[FailureRule, ...] | None,
        Rule(
            f"size(self) <= {MAX_FAILURE_RULES}",
            f"may have at most {MAX_FAILURE_RULES} rules: merge those with the same action",
            lambda rules: len(rules) <= MAX_FAILURE_RULES,
        ),
        Keywords(maxItems=2 * MAX_FAILURE_RULES),
    ] = None
    """The first rule that matches a failure decides. With no match, the role's restartPolicy does.
    They can be edited only while the job is suspended."""

    startup_timeout_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """An attempt has failed if its pods are not all running this long after they were requested.
    0 turns it off."""

    stall_timeout_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """Hang detection: an attempt has failed if none of its containers logs a line for this long.
    The clock starts at its first line. 0 turns it off."""

    first_progress_timeout_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """An attempt has failed if its pods have run for this long, and none has logged a first line
    of progress. 0 turns it off."""

    stall_log_text: str | None = None
    """Only log lines that contain this plain text count as progress."""

    node_lost_after_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """A pod is lost once its node is gone, or has not been Ready for this long while the job has
    logged no progress. The default is 20, and 0 turns it off."""

    force_delete_after_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """A pod still terminating this long after its grace period, on a node that is gone or not
    Ready, is force-deleted. Its processes may still be running there. 0 turns it off. If it is
    unset, that is done at the end of the grace period, and only once the job has lost a node."""

    avoid_node_after_failures: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """New pods avoid a node on which this many counted failures began. 0 turns it off."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            Rule(
                "self.?restartStrategy.orValue('') != 'InPlace' || "
                "self.?restartScope.orValue('') == 'Gang'",
                "InPlace restarts all ranks together: add restartScope: Gang",
                lambda policy: (
                    policy.get("restartStrategy") != "InPlace"
                    or policy.get("restartScope") == "Gang"
                ),
                field=".restartStrategy",
            )
        ]
