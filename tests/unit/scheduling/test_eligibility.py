import pytest

from tests.support.capacity import demand, node
from tests.support.placement import CASES, NODES
from trainop.scheduling.capacity.eligibility import Eligibility
from trainop.scheduling.capacity.slim_objects import AnyNode


@pytest.mark.parametrize("case", CASES)
def test_a_pod_is_eligible_where_the_scheduler_would_put_it(case):
    spec, expected = CASES[case]
    seen = map(AnyNode.model_validate, NODES)
    nodes = [
        node(each.metadata.name, labels=each.metadata.labels, taints=each.spec.taints)
        for each in seen
        if each.schedulable
    ]
    eligibility, constraints = Eligibility(nodes), demand(**spec).constraints
    allowed = {each.name for each in nodes if eligibility.allows(constraints, each.name)}
    assert allowed == set(expected.split())
