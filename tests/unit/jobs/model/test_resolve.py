import pytest

from tests.support.jobs import pytorch_job, role
from trainop.jobs import Blueprint, ResolvedJob, resolve_job
from trainop.kinds.pytorch import PyTorch
from trainop_api import PyTorchJob


def resolved(**options):
    return resolve_job(PyTorch(), PyTorchJob.model_validate(pytorch_job(**options)))


def test_each_replica_is_found_by_its_pods_name():
    job = resolved(roles={"a": role(2), "a-1": role(2), "Worker": role(11)})

    assert [job.replica_named(each.name) for each in job.replicas()] == list(job.replicas())


@pytest.mark.parametrize(
    "name", ["j", "j-worker", "j-worker-", "j-worker-01", "j-worker--1", "j-ps-0", "k-worker-0"]
)
def test_any_other_name_is_no_replicas(name):
    assert resolved().replica_named(name) is None


def test_blueprint_stands_for_a_resolved_job():
    job = resolved()

    class Special(Blueprint[PyTorchJob]):
        pass

    made = Blueprint(job.kind, job.stored, found_shared=True)

    assert isinstance(job, Blueprint) and isinstance(made, ResolvedJob)
    assert (made.roles, made.host("Master", 0)) == (job.roles, "j-master-0.j")
    assert isinstance(Special(job.kind, job.stored), Special)
    assert not isinstance(job, Special) and not isinstance(job.stored, Blueprint)
