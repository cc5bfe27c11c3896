import asyncio
import os
import subprocess
import sys

import pytest

from kubeloop import Forbidden, NotFound, NotServed, Resource, Undecodable
from kubeloop.envtest import Drop, Expire, eventually
from tests.support.docs import blocks
from tests.support.widgets import ConfigMap, Widget, named, watching


async def read(changes, count):
    found = [await anext(changes) for _ in range(count)]
    return [(change.type, change.object.metadata.name) for change in found]


@pytest.fixture
async def waiting(proxied, proxy, namespace):
    """Starts to wait for the Widget `a`, and returns the task once its watch is open."""
    tasks = []

    async def start(until, model=Widget):
        tasks.append(asyncio.create_task(proxied.wait_for(model, "a", namespace, until=until)))
        await eventually(lambda: any(map(watching("widgets"), proxy.requests)))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()


async def test_what_exists_comes_first_and_then_each_change(client, namespace):
    await client.create(ConfigMap, named("old"), namespace)
    async with client.watch(ConfigMap, namespace, "!hidden") as changes:
        await client.create(ConfigMap, named("new"), namespace)
        await client.patch(ConfigMap, "new", {"data": {"a": "b"}}, namespace)
        await client.patch(ConfigMap, "new", named("new", {"hidden": ""}), namespace)
        await client.delete(ConfigMap, "old", namespace)
        assert await read(changes, 5) == [
            ("ADDED", "old"),
            ("ADDED", "new"),
            ("MODIFIED", "new"),
            ("DELETED", "new"),
            ("DELETED", "old"),
        ]


@pytest.mark.parametrize("fault", [Drop(), Expire()], ids=["resumed", "relisted"])
async def test_nothing_is_missed_or_repeated_after_a_gap(fault, proxied, proxy, client, namespace):
    for name in ("deleted", "edited", "replaced", "same"):
        await client.create(ConfigMap, named(name), namespace)
    async with proxied.watch(ConfigMap, namespace) as changes:
        await read(changes, 4)
        with proxy.holding_watches():
            await client.delete(ConfigMap, "deleted", namespace)
            await client.patch(ConfigMap, "edited", {"data": {"a": "b"}}, namespace)
            await client.delete(ConfigMap, "replaced", namespace)
            await client.create(ConfigMap, named("replaced"), namespace)
            proxy.interrupt_watches(fault)
        assert await read(changes, 4) == [
            ("DELETED", "deleted"),
            ("MODIFIED", "edited"),
            ("DELETED", "replaced"),
            ("ADDED", "replaced"),
        ]
        await client.create(ConfigMap, named("last"), namespace)
        assert await read(changes, 1) == [("ADDED", "last")]


async def test_errors_arrive_as_themselves_and_leave_no_task(client, namespace):
    class Missing(Resource, group="missing.example.com", plural="missings"):
        pass

    class Strict(ConfigMap):
        needed: int

    await client.create(ConfigMap, named("a"), namespace)
    before = asyncio.all_tasks()
    for error, reader, model in [
        (NotServed, client, Missing),
        (Forbidden, client.impersonate("nobody"), ConfigMap),
        (Undecodable, client, Strict),
        (ZeroDivisionError, client, ConfigMap),
    ]:
        with pytest.raises(error):
            async with reader.watch(model, namespace) as changes:
                assert await anext(changes) and 1 / 0
    assert not [task for task in asyncio.all_tasks() - before if "Reflector" in repr(task)]


async def test_a_wait_lasts_until_the_object_exists_and_passes(waiting, client, namespace):
    task = await waiting(lambda widget: widget.spec.size > 1)
    await client.create(Widget, named("other", spec={"size": 9}), namespace)
    await client.create(Widget, named("a", spec={"size": 1}), namespace)
    await client.patch(Widget, "a", {"spec": {"size": 2}}, namespace)
    assert (await task).spec.size == 2


@pytest.mark.parametrize("typed", [True, False])
async def test_a_condition_of_an_older_generation_does_not_count(typed, waiting, client, namespace):
    await client.create(Widget, named("a"), namespace)
    await client.patch(Widget, "a", {"spec": {"size": 2}}, namespace)
    model = Widget if typed else await client.discover("test.example.com/v1", "Widget")
    task = await waiting("Ready", model)
    for type, status, generation in [
        ("Ready", "True", 1),
        ("Ready", "False", 2),
        ("Other", "True", 2),
        ("Ready", "True", 2),
    ]:
        condition = {"type": type, "status": status, "observedGeneration": generation}
        last = await client.patch(
            Widget, "a", {"status": {"conditions": [condition]}}, namespace, "status"
        )
    assert (await task).metadata.resource_version == last.metadata.resource_version


async def test_a_wait_that_cannot_end_well_says_why(waiting, client, namespace):
    with pytest.raises(TimeoutError, match=f"Widget {namespace}/a does not exist after 0.1 s"):
        await client.wait_for(Widget, "a", namespace, until="Ready", timeout=0.1)
    await client.create(ConfigMap, named("a"), namespace)
    with pytest.raises(TypeError, match=r"ConfigMap declares no status\.conditions"):
        await client.wait_for(ConfigMap, "a", namespace, until="Ready")
    await client.create(Widget, named("a"), namespace)
    task = await waiting("Ready")
    await client.delete(Widget, "a", namespace)
    with pytest.raises(NotFound, match="deleted during the wait"):
        await task


def test_the_script_of_the_manual_runs(control_plane, namespace):
    env = os.environ | {"KUBECONFIG": str(control_plane.write_kubeconfig(namespace=namespace))}
    script = blocks("docs/client.md", "python")[0]
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert output.splitlines() == ["ADDED {'text': 'Hello'}", "DELETED {'text': 'Hello'}"]
