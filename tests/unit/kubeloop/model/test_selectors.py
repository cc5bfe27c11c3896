import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop._model.selectors import Selection

TEXT = st.text("ab1.-_/=!,() \n\\é", max_size=5)


def test_each_form_is_written_as_the_server_reads_it():
    selection = Selection.of({"c": None, "b": ["y", "x"], "a.io/k": "v"}, {"status.phase!": "Done"})
    assert selection.params() == {
        "labelSelector": "a.io/k=v,b in (x,y),c",
        "fieldSelector": "status.phase!=Done",
    }


def test_equal_selectors_are_equal_however_they_are_spelt():
    assert Selection.of({"a": "1", "b": ("x", "y")}) == Selection.of({"b": {"y", "x"}, "a": ["1"]})


@pytest.mark.parametrize(
    "labels",
    [
        {"a": "b,c=d"},
        {"a": "b\n"},
        {"a!": "b"},
        {"a": []},
        {"a": "x" * 64},
        {"A/b": None},
        {"": ""},
    ],
)
def test_a_bad_label_is_rejected(labels):
    with pytest.raises(ValueError, match="label"):
        Selection.of(labels)


@given(st.dictionaries(TEXT, st.none() | TEXT | st.lists(TEXT, max_size=2), max_size=2))
def test_labels_are_rejected_or_read_back_unchanged(labels):
    try:
        text = Selection.of(labels).params().get("labelSelector", "")
    except ValueError:
        return
    read = {}
    for term in re.findall(r"(?:[^,(]|\([^)]*\))+", text):
        key, one, many = re.fullmatch(
            r"([\w./-]+)(?:=([\w.-]*)| in \(([\w.,-]*)\))?", term
        ).groups()
        read[key] = {one} if one is not None else many and set(many.split(","))
    assert read == {k: {v} if isinstance(v, str) else v and set(v) for k, v in labels.items()}


@given(st.text() | TEXT)
def test_a_field_value_stays_one_value(value):
    text = Selection.of(fields={"a.b": value}).params()["fieldSelector"]
    escaped = re.fullmatch(r"a\.b=((?:[^\\,=]|\\[\\,=])*)", text).group(1)
    assert re.sub(r"\\(.)", r"\1", escaped) == value


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"spec.nodeName": ""}, True),
        ({"spec.nodeName!": ""}, False),
        ({"spec.on": "true", "status.phase!": "Done"}, True),
        ({"status.phase": "Done"}, False),
    ],
)
def test_fields_match_as_paths_into_the_object(fields, expected):
    obj = {"spec": {"on": True}, "status": {"phase": "Running"}}
    assert Selection.of(fields=fields).matches_fields(obj) is expected
