"""What a release offered to programs still works. Additions are allowed."""

import pytest

from tests.integration.released import command_line, python_api, records
from tests.integration.released.endpoints import describe_endpoints

pytestmark = pytest.mark.parametrize("release", records.RELEASES)


def test_exported_names_keep_their_import_paths_and_signatures(release):
    problems = []
    for path, released in records.read(release, "python-api").items():
        try:
            found = python_api.breaks(released, python_api.look_up(path))
        except (ImportError, AttributeError) as error:
            found = [str(error)]
        problems += [f"{path}: {problem}" for problem in found]

    assert problems == []


def test_commands_accept_their_flags_and_keep_their_defaults(release):
    for command, released in records.read(release, "commands").items():
        lines = [command, *(f"{command} {flag}" for flag in released["flags"])]
        assert [line for line in lines if not command_line.accepts(line)] == []
        assert records.lost(released["defaults"], command_line.stated_defaults(command)) == []


async def test_routes_answer_and_metrics_keep_their_types_and_labels(
    release, control_plane, crds, namespace
):
    released = records.read(release, "endpoints")
    current = await describe_endpoints(control_plane, namespace)

    for label, values in released.pop("label values").items():
        assert set(values) <= set(current["label values"][label])
    assert records.lost(released, current) == []
