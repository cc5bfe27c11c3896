"""The chaos run can fail: it catches builds of the operator that have a known defect."""

import pytest

from tests.chaos.run import Settings, run

pytestmark = pytest.mark.slow


async def test_it_catches_a_build_that_does_not_read_its_own_writes(control_plane, namespace):
    settings = Settings(jobs=3, faults=("lagging_pods",), build="no-read-your-writes")

    report = await run(control_plane, namespace, settings)

    assert any("was created twice" in violation for violation in report.violations), report


async def test_it_catches_a_build_that_ignores_deletions_missed_in_a_relist(
    control_plane, namespace
):
    settings = Settings(jobs=2, faults=(), build="misses-deletions", settling=5)

    report = await run(control_plane, namespace, settings)

    assert any("that are gone" in violation for violation in report.violations), report
