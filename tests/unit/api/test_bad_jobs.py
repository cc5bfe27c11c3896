"""No job, however wrong, ends in a traceback."""

import contextlib
import io
import json
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rules import INVALID, KINDS, REMOVED, VALID, edited
from tests.support.world import actions_of
from trainop.cli import main
from trainop.jobs import Settings, build_pod, build_service, resolve_job
from trainop.jobs.model.status import load_state
from trainop.jobs.planner import plan_job
from trainop.jobs.planner.inputs import Observed
from trainop.jobs.planner.plan import CreateReplicas
from trainop.jobs.render.events import spec_warnings


@pytest.mark.parametrize("name", INVALID)
def test_a_stored_violator_is_warned_about_and_runs_or_says_why_not(name):
    model, document, field = INVALID[name]
    job = resolve_job(KINDS[model], model.model_validate(document))

    plan = plan_job(job, load_state(job), Observed(), datetime(2026, 1, 1, tzinfo=UTC))

    warning = next(spec_warnings(job))
    assert (warning.reason, warning.warning) == ("InvalidSpec", True)
    assert field in warning.message.replace("trainer[", "trainer.")
    batches = actions_of(plan, CreateReplicas)
    built = [build_pod(job, each, Settings()) for batch in batches for each in batch.pods]
    built += [build_service(job, each) for batch in batches for each in batch.services]
    assert built or plan.state.phase == "Failed" or job.size == 0


def paths(value, above=""):
    members = enumerate(value[:1]) if isinstance(value, list) else value.items()
    for key, member in members:
        if isinstance(value, dict):
            yield f"{above}{key}"
        if isinstance(member, dict | list):
            yield from paths(member, f"{above}{key}.")


DOCUMENTS = [case.document for name, case in VALID.items() if "most" not in name]
VALUES = [REMOVED, None, True, 0, -1, 1.5, 2**70, "", "x", "\ud800", [], [None], [{}], {}, {"": {}}]


@settings(max_examples=150)
@given(st.data())
def test_a_mangled_job_is_rendered_or_rejected_with_a_message(data):
    document = data.draw(st.sampled_from(DOCUMENTS))
    path = data.draw(st.sampled_from(list(paths(document))))
    mangled = json.dumps(edited(document, {path: data.draw(st.sampled_from(VALUES))}))
    out, err = io.StringIO(), io.StringIO()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(mangled.encode())))
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main(["render", "-"])

    if code:
        assert err.getvalue().startswith("error: ") and not out.getvalue()
    else:
        assert "error" not in err.getvalue()
