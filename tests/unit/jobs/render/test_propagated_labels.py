import pytest

from tests.support import jobs
from tests.support.world import World
from trainop.cli.assembly import job_settings
from trainop.cli.flags import parse
from trainop.errors import UserError


def test_pods_get_the_chosen_labels_of_their_job_unless_their_template_sets_them():
    roles = {"Master": jobs.role(), "Worker": jobs.role(metadata={"labels": {"team": "own"}})}
    job = jobs.pytorch_job(roles=roles)
    job["metadata"]["labels"] = {"team": "vision", "example.com/cost": "42", "other": "x"}
    flags = ["--propagate-labels=team, absent", "--propagate-labels", "example.com/cost"]
    world = World(job, job_settings(parse(flags)))
    world.settle()

    labels = [pod["metadata"]["labels"] for pod in world.pods.values()]
    assert [{key: each[key] for key in each if "kubeflow" not in key} for each in labels] == [
        {"team": "vision", "example.com/cost": "42"},
        {"team": "own", "example.com/cost": "42"},
    ]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ("team=vision", "is not the key of a label"),
        ("a/b/c", "is not the key of a label"),
        ("x" * 64, "is not the key of a label"),
        ("training.kubeflow.org/job-role", "the operator's own"),
    ],
)
def test_a_key_that_no_pod_could_have_is_refused(given, complaint):
    with pytest.raises(UserError, match=complaint):
        parse([f"--propagate-labels=team,{given}"])
