"""A short seed of the chaos run. It restarts the API server, so it has one of its own."""

import pytest

from kubeloop.envtest import ControlPlane
from tests.chaos.run import Settings, run


@pytest.mark.timeout(540)
async def test_every_job_ends_as_its_script_demands_under_every_fault():
    settings = Settings()
    async with ControlPlane() as control_plane:
        report = await run(control_plane, "default", settings)

    assert not report.violations, report
    assert report.outcomes.total() >= settings.jobs
    assert report.outcomes.keys() == {"Succeeded", "Failed"}
    assert report.in_place_restarts
    assert all(report.hits[fault] for fault in settings.faults)
