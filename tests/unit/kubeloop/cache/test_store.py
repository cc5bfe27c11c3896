import asyncio

from hypothesis import given
from hypothesis import strategies as st

from kubeloop import ObjectMeta
from kubeloop._cache.store import Store
from tests.support.fake_clock import on_fake_clock
from tests.support.widgets import ConfigMap, names


def item(name, uid="u", version="1", namespace="n", **labels):
    meta = ObjectMeta(
        name=name, namespace=namespace, uid=uid, resource_version=version, labels=labels
    )
    return ConfigMap(metadata=meta)


ITEMS = st.builds(
    item,
    st.sampled_from("abc"),
    st.sampled_from("uv"),
    st.sampled_from("12"),
    colour=st.sampled_from(["red", "blue"]),
)


@given(st.lists(st.tuples(st.booleans(), ITEMS) | st.lists(ITEMS, unique_by=lambda i: i.key)))
@on_fake_clock
async def test_listeners_and_indexes_follow_any_mix_of_events_and_lists(steps):
    store, mirror, expected = Store(), {}, {}
    by_colour = store.add_index(lambda obj: [obj.metadata.labels["colour"]])
    pairs = []
    store.listeners.append(lambda old, new: pairs.append((old, new)))
    for step in steps:
        if isinstance(step, list):
            await store.replace("", [store.reuse(obj) for obj in step])
            expected = {obj.key: obj for obj in step}
        elif step[0]:
            store.put(step[1])
            expected[step[1].key] = step[1]
        else:
            store.remove(step[1])
            expected.pop(step[1].key, None)
    for old, new in pairs:
        assert (old is None) == (mirror.pop((old or new).key, None) is None)
        assert not (old and new) or old.metadata.uid == new.metadata.uid
        if new:
            mirror[new.key] = new
    assert store.objects == mirror == expected
    for colour in ("red", "blue"):
        wanted = [obj for obj in expected.values() if obj.metadata.labels["colour"] == colour]
        assert sorted(by_colour.get(colour), key=lambda o: o.key) == sorted(
            wanted, key=lambda o: o.key
        )


@on_fake_clock
async def test_a_large_relist_yields_but_is_never_seen_half_done():
    store, seen = Store(), []
    await store.replace("", [item(f"old-{n}") for n in range(1000)])
    relist = asyncio.create_task(store.replace("", [item(f"new-{n}") for n in range(1000)]))
    while not relist.done():
        seen.append(({key.name[:3] for key in store.objects}, len(store.objects)))
        await asyncio.sleep(0)
    assert len(seen) > 5
    assert all(state in (({"old"}, 1000), ({"new"}, 1000)) for state in seen)


@on_fake_clock
async def test_a_list_of_one_namespace_leaves_the_others_alone():
    store = Store()
    await store.replace("one", [item("a", namespace="one")])
    await store.replace("two", [item("b", namespace="two")])
    await store.replace("one", [])
    assert names(store.objects.values()) == ["b"]


def test_a_failing_listener_or_index_does_not_stop_the_others(caplog):
    store, seen = Store(), []
    store.add_index(lambda obj: [obj.metadata.labels["missing"]])
    store.listeners += [lambda *_: 1 / 0, lambda _, new: seen.append(new)]
    store.put(item("a"))
    assert names(seen) == names(store.objects.values()) == ["a"]
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, ZeroDivisionError]


def test_controllers_that_index_by_one_function_share_the_work():
    store, calls = Store(), []

    def by_name(obj):
        calls.append(obj)
        return [obj.metadata.name]

    first, second = store.add_index(by_name), store.add_index(by_name)
    store.put(item("a"))

    assert first.get("a") == second.get("a") == calls == [item("a")]
