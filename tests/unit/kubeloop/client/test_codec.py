import contextlib
import itertools
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes_asyncio.client import V1ConfigMap, V1ObjectMeta

from kubeloop import ApiError, Expired, Key, KubeError, ObjectMeta, Undecodable, Unreachable
from kubeloop._client import codec
from kubeloop._client.paths import object_path
from kubeloop._client.reflector import at_least
from kubeloop._model.errors import from_reply
from kubeloop._model.patches import contains, json_patch, merge_patch
from tests.support.widgets import ConfigMap, Widget

SCALARS = st.booleans() | st.integers(0, 9) | st.text(max_size=4)
NAMES = st.sampled_from(["a", "b", "c/d", "~1"])
OBJECTS = st.recursive(
    st.dictionaries(NAMES, SCALARS | st.lists(SCALARS, max_size=2)),
    lambda inner: st.dictionaries(NAMES, inner | SCALARS),
    max_leaves=6,
)


@given(st.lists(st.text()), st.lists(st.integers(0, 400)), st.sampled_from([b"\n", b"\r\n\n"]))
def test_a_stream_gives_the_same_events_wherever_it_is_cut(texts, cuts, ending):
    events = [{"type": "ADDED", "object": {"data": {"k": text}}} for text in texts]
    stream = b"".join(json.dumps(event, ensure_ascii=False).encode() + ending for event in events)
    stream += b'{"type": "ADDED", "obj'
    lines = codec.Lines()
    edges = [0, *sorted(cuts), None]
    found = [line for start, end in pairwise(edges) for line in lines.feed(stream[start:end])]
    assert [codec.decode_frame(ConfigMap, line).object.data["k"] for line in found] == texts


TYPES = st.sampled_from(["ADDED", "DELETED", "BOOKMARK", "ERROR", "?"]) | SCALARS
FIELDS = st.sampled_from(["metadata", "spec", "code", "details", "causes", "name", "kind"])
JUNK = st.recursive(
    SCALARS | st.none() | st.just("Status"),
    lambda inner: st.dictionaries(FIELDS, inner) | st.lists(inner, max_size=2),
    max_leaves=6,
)


@given(st.binary() | st.builds(lambda t, o: json.dumps({"type": t, "object": o}), TYPES, JUNK))
def test_any_line_is_an_event_or_one_of_our_errors(line):
    with contextlib.suppress(KubeError):
        frame = codec.decode_frame(Widget, line)
        assert isinstance(frame.object, Widget | Undecodable)


@given(st.binary() | JUNK.map(lambda junk: json.dumps(junk).encode()))
def test_any_error_reply_keeps_its_code_and_is_one_line(body):
    error = from_reply(502, body)
    assert (type(error), error.code, "\n" in str(error)) == (ApiError, 502, False)


def test_a_status_in_a_stream_is_raised_even_for_a_model_that_would_accept_it():
    line = b'{"type":"ERROR","object":{"kind":"Status","metadata":{},"code":410,"reason":"Gone"}}'
    with pytest.raises(Expired):
        codec.decode_frame(ConfigMap, line)


def test_a_broken_item_names_its_field_but_not_its_value_and_spares_the_others():
    items = [{"metadata": {"name": "bad"}, "spec": {"size": "secret"}}, {"spec": {"size": 2}}]
    page = codec.decode_page(Widget, json.dumps({"metadata": {"continue": "x"}, "items": items}))
    bad, good = page.items
    assert (page.metadata.next_page, bad.key.name, good.spec.size) == ("x", "bad", 2)
    assert str(bad).startswith("spec.size: ")
    assert "secret" not in str(bad)


def test_a_web_page_is_not_taken_for_an_empty_list():
    with pytest.raises(Unreachable, match="not from a Kubernetes API"):
        codec.decode_page(Widget, b"<html>Please log in</html>")
    with pytest.raises(Unreachable, match="not from a Kubernetes API"):
        codec.decode_list_metadata(b"<html>Please log in</html>")


@pytest.mark.parametrize("keys", list(itertools.permutations(["kind", "metadata", "items"])))
@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("token", ["x", '","items":', "x" * 5000], ids=["short", "odd", "long"])
def test_a_lists_metadata_is_found_wherever_it_stands(keys, separators, token):
    item = {"metadata": {"resourceVersion": "1"}, "items": []}
    metadata = {"resourceVersion": "7", "continue": token}
    parts = {"kind": "WidgetList", "metadata": metadata, "items": [item]}
    data = json.dumps({key: parts[key] for key in keys}, separators=separators).encode()
    found = codec.decode_list_metadata(data)
    assert (found.resource_version, found.next_page) == ("7", token)


@pytest.mark.parametrize(
    "body",
    [
        {"metadata": {"name": "a"}, "data": {"k": "v"}},
        ConfigMap(metadata=ObjectMeta(name="a"), data={"k": "v"}),
        V1ConfigMap(metadata=V1ObjectMeta(name="a"), data={"k": "v"}),
    ],
)
def test_every_form_of_body_is_sent_alike(body):
    sent = json.loads(codec.encode(codec.manifest(ConfigMap.resource_type, body)))
    kind = {"apiVersion": "v1", "kind": "ConfigMap"}
    assert sent == kind | {"metadata": {"name": "a"}, "data": {"k": "v"}}


@pytest.mark.parametrize("name", ["", ".", "..", "a/status", "a%2Fb"])
def test_a_name_cannot_lead_to_another_path(name):
    with pytest.raises(ValueError, match="is not a valid Kubernetes name"):
        object_path(ConfigMap.resource_type, Key("n", name))


def test_a_name_cannot_add_a_query():
    assert object_path(ConfigMap.resource_type, Key("n", "a?b#c")).endswith("/a%3Fb%23c")


@pytest.mark.parametrize(
    ("version", "other", "expected"),
    [("10", "9", True), ("9", "10", False), ("x", "x", True), ("y", "x", False), ("", "", False)],
)
def test_versions_compare_as_numbers_or_else_only_as_equal(version, other, expected):
    assert at_least(version, other) is expected


def apply(target, operations):
    target = json.loads(json.dumps(target))
    for operation in operations:
        steps = operation["path"].split("/")[1:]
        *parents, last = (step.replace("~1", "/").replace("~0", "~") for step in steps)
        holder = target
        for step in parents:
            holder = holder[step]
        if operation["op"] == "remove":
            del holder[last]
        else:
            holder[last] = operation["value"]
    return target


@given(OBJECTS, OBJECTS)
def test_a_patch_between_two_objects_turns_one_into_the_other(old, new):
    assert apply(old, json_patch(old, merge_patch(old, new))) == new


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"a": [{"b": 1}]}, True),
        ({"a": [{"b": 2}]}, False),
        ({"a": []}, False),
        ({"z": 1}, False),
    ],
)
def test_containment_allows_extra_fields_but_not_extra_items(part, expected):
    assert contains({"a": [{"b": 1, "default": 3}], "c": 4}, part) is expected
