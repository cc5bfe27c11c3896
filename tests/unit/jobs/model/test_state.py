import ast
import dataclasses
import json
import re
from pathlib import Path

import pytest

from tests.support.docs import ROOT
from trainop.jobs import planner
from trainop.jobs.model.index_ranges import IndexRanges
from trainop.jobs.model.state import AttemptState, JobState, ReplicaPhase, ReplicaStates
from trainop.jobs.model.status import load_replicas, role_record

PLANNER = sorted(Path(planner.__file__).parent.glob("*.py"))
FIELDS = {
    f.name for cls in (JobState, AttemptState, ReplicaStates) for f in dataclasses.fields(cls)
}
MUTATORS = {"add", "add_range", "discard", "remove", "clear", "pop", "update", "setdefault"}


def in_phase(phase):
    if phase is ReplicaPhase.PENDING:
        return ReplicaStates()
    return ReplicaStates(**{phase.name.lower(): IndexRanges([0])})


def test_the_diagram_of_a_replicas_life_has_exactly_the_transitions_of_the_code():
    page = (ROOT / "docs" / "architecture.md").read_text()
    drawn = set(re.findall(r"^ +(\w+) --> (\w+): (mark_\w+)", page, re.MULTILINE))

    possible = set()
    for name in (name for name in vars(ReplicaStates) if name.startswith("mark_")):
        for phase in ReplicaPhase:
            replicas = in_phase(phase)
            getattr(replicas, name)(0)
            after = replicas.phase(0)
            assert replicas == in_phase(after), "a replica is in one phase at a time"
            if after is not phase:
                possible.add((phase.name.title(), after.name.title(), name))

    assert drawn == possible


def changed_fields(source):
    """Return the fields of the state that the source assigns to, or mutates in place."""
    targets = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            targets.append(node.value if isinstance(node, ast.Subscript) else node)
        elif isinstance(node, ast.Attribute) and node.attr in MUTATORS:
            targets.append(node.value)
    return {each.attr for each in targets if isinstance(each, ast.Attribute)} & FIELDS


@pytest.mark.parametrize(
    "source", ["state.restarts += 1", "role.started.add(0)", "del state.attempt.roles[name]"]
)
def test_a_direct_change_of_the_state_is_noticed(source):
    assert changed_fields(source)


@pytest.mark.parametrize("path", PLANNER, ids=lambda path: path.name)
def test_the_planner_uses_only_transitions_and_never_reads_the_stored_job(path):
    source = path.read_text()

    assert changed_fields(source) == set()
    assert not re.search(r"\.stored\b", source)


def test_the_record_of_ten_thousand_replicas_stays_small():
    odd, even = IndexRanges(range(1, 10_000, 2)), IndexRanges(range(0, 10_000, 2))
    restarts = {index: index % 7 + 1 for index in odd}
    worst = ReplicaStates(10_000, started=odd, succeeded=even, container_restarts=restarts)

    assert load_replicas(role_record(worst)) == worst
    assert len(json.dumps(role_record(worst).to_wire())) < 100_000
    assert role_record(ReplicaStates(10_000, started=odd.union(even))).started == "0-9999"


def test_the_newest_sixteen_nodes_are_kept():
    state = JobState("PyTorchJob")
    for node in ["n0", *(f"n{i}" for i in range(16)), "n0", "n16"]:
        state.record_node_failure(node)

    record = state.node_failures
    assert [each.node for each in record] == [*(f"n{i}" for i in range(2, 16)), "n0", "n16"]
    assert record[-2].failures == 3
