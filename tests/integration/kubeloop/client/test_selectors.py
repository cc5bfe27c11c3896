import pytest

from kubeloop import LabelSelector
from kubeloop.envtest import eventually
from tests.support.widgets import ConfigMap, Widget, named, names

OBJECTS = {"none": {}, "x": {"a": "x"}, "y": {"a": "y", "b": "x"}, "empty": {"a": ""}}
SELECTORS = [
    *("", "a", "!a", "a=x", "a==x", "a!=x", "a=", "a!=", " ! b , a "),
    *("a in (x,y)", "a in (,x)", "a in ()", "a notin (x, y)", "a notin (,y)", "a,a!=x,!b"),
]


async def test_each_form_selects_what_kubectl_does(control_plane, client, namespace):
    for name, labels in OBJECTS.items():
        await client.create(ConfigMap, named(name, labels), namespace)
    for text in SELECTORS:
        shown = await control_plane.kubectl("get", "cm", "-n", namespace, "-oname", "-l", text)
        expected = sorted(line.partition("/")[2] for line in shown.stdout.split())
        selector = LabelSelector.parse(text)
        assert names(await client.list(ConfigMap, namespace, text)) == expected, text
        assert names(await client.list(ConfigMap, namespace, selector)) == expected, text
        assert sorted(n for n in OBJECTS if selector.matches(OBJECTS[n])) == expected, text


async def test_a_cache_follows_a_negative_selector(manager, client, namespace):
    cache = manager.cache(ConfigMap, labels="tier!=test")
    assert manager.cache(ConfigMap, labels=LabelSelector.parse("tier notin (test)")) is cache
    await client.create(ConfigMap, named("a"), namespace)
    async with manager.running():
        assert names(cache.all()) == ["a"]
        await client.patch(ConfigMap, "a", {"metadata": {"labels": {"tier": "test"}}}, namespace)
        await eventually(lambda: not cache.all())


async def test_a_child_that_its_selector_excludes_is_refused(manager, client, namespace):
    owner = await client.create(Widget, named("a"), namespace)
    parts = manager.controller(Widget).owns(ConfigMap, labels="!hidden")
    with pytest.raises(ValueError, match="!hidden would never be seen"):
        await parts.create(named("part", {"hidden": "yes"}), owner=owner)
