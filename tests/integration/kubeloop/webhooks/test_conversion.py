import pytest

import kubeloop
from kubeloop import ApiError, Client, Denied, Key, Manager, Model, ObjectMeta, Resource
from kubeloop.envtest import eventually, running_with_webhooks
from tests.support.widgets import named

NOTE = "convert.example.com/note"


class OldSpec(Model):
    minutes: int


class MiddleSpec(Model):
    seconds: int
    note: str | None = None


class NewSpec(Model):
    duration: str


class Old(Resource, group="convert.example.com", version="v1", plural="timers", kind="Timer"):
    spec: OldSpec


class Middle(Old, version="v2"):
    spec: MiddleSpec


class New(Old, version="v3"):
    spec: NewSpec


def declare(webhooks):
    @webhooks.convert(Old, Middle)
    def up(old):
        if old.spec.minutes == 13:
            raise Denied("13 is unlucky")
        note = old.metadata.annotations.get(NOTE)
        return Middle(spec=MiddleSpec(seconds=3600 // (60 // old.spec.minutes), note=note))

    @webhooks.convert(Middle, Old)
    def down(middle):
        note = {NOTE: middle.spec.note} if middle.spec.note else {}
        metadata = ObjectMeta(labels=middle.metadata.labels, annotations=note)
        return Old(metadata=metadata, spec=OldSpec(minutes=middle.spec.seconds // 60))

    webhooks.convert(Middle, New)(lambda obj: New(spec=NewSpec(duration=f"{obj.spec.seconds}s")))
    webhooks.convert(New, Middle)(
        lambda obj: Middle(spec=MiddleSpec(seconds=int(obj.spec.duration[:-1])))
    )


@pytest.fixture
async def timers_installed(control_plane, client, namespace):
    await control_plane.install_crds(kubeloop.crd(Middle, Old, New))
    yield
    await control_plane.kubectl("delete", "timers.v2.convert.example.com", "--all", "-n", namespace)


async def test_an_object_is_read_and_written_in_every_version(
    timers_installed, manager, control_plane, client, namespace
):
    declare(manager.webhooks)
    async with running_with_webhooks(manager, control_plane):
        made = await client.create(Old, named("a", {"team": "x"}, spec={"minutes": 2}), namespace)
        new = await client.get(New, "a", namespace)
        assert (new.spec.duration, new.metadata) == ("120s", made.metadata)

        await client.patch(Middle, "a", {"spec": {"note": "kept"}}, namespace)
        await client.patch(Old, "a", {"spec": {"minutes": 3}}, namespace)
        [middle] = await client.list(Middle, namespace)
        assert middle.spec == MiddleSpec(seconds=180, note="kept")
    assert (await client.get(Middle, "a", namespace)) == middle


async def test_a_cache_that_needs_conversion_syncs(
    timers_installed, manager, control_plane, client, namespace
):
    await client.create(Middle, named("a", spec={"seconds": 60}), namespace)
    declare(manager.webhooks)
    cache = manager.cache(Old)
    async with running_with_webhooks(manager, control_plane):
        assert [old.spec.minutes for old in cache.all()] == [1]
        await client.patch(New, "a", {"spec": {"duration": "300s"}}, namespace)
        await eventually(lambda: [old.spec.minutes for old in cache.all()] == [5])


@pytest.mark.parametrize(("minutes", "message"), [(13, "13 is unlucky"), (0, "see the controller")])
async def test_a_failure_rejects_the_write_and_names_the_object(
    minutes, message, timers_installed, manager, control_plane, client, namespace
):
    manager.when_served(Middle, lambda: declare(manager.webhooks))
    async with running_with_webhooks(manager, control_plane):
        with pytest.raises(ApiError, match=f"Timer a cannot be converted: {message}"):
            await client.create(Old, named("a", spec={"minutes": minutes}), namespace)
        assert await client.list(Middle, namespace) == []


async def test_the_crd_names_the_service_and_needs_every_direction(control_plane):
    webhooks, service = Manager(Client.offline()).webhooks, Key("system", "timers")
    with pytest.raises(ValueError, match="no function converts Timer from v2 to v1"):
        webhooks.crd(Middle, Old, at=service)
    declare(webhooks)
    crd = webhooks.crd(Middle, Old, New, at=service)

    target = crd["spec"]["conversion"]["webhook"]["clientConfig"]
    assert target == {"service": {"namespace": "system", "name": "timers", "path": "/convert"}}
    crd["spec"]["group"], crd["metadata"]["name"] = "dry.example.com", "timers.dry.example.com"
    definitions = await control_plane.client.discover(crd["apiVersion"], crd["kind"])
    accepted = await control_plane.client.create(definitions, crd, dry_run=True)
    assert accepted["spec"]["conversion"]["strategy"] == "Webhook"


def test_mistakes_are_found_as_the_functions_are_declared():
    class Other(Resource, group="convert.example.com", version="v4", plural="timers"):
        pass

    async def later(old): ...

    webhooks = Manager(Client.offline()).webhooks
    declare(webhooks)
    with pytest.raises(ValueError, match="from v1 to v2 already"):
        webhooks.convert(Old, Middle)(print)
    with pytest.raises(ValueError, match='kind="Timer"'):
        webhooks.convert(Old, Other)(print)
    with pytest.raises(TypeError, match="never awaited"):
        webhooks.convert(Old, New)(later)
