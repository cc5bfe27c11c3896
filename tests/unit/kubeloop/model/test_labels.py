import pytest

from kubeloop import LabelSelector, LabelSelectorRequirement

LABELS = {"team": "vision", "example.com/tier": "test", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("team", True),
        ("!team", False),
        ("team==vision, example.com/tier != prod", True),
        ("team=speech", False),
        ("absent!=x,empty=", True),
        ("team in (speech, vision),absent notin (x)", True),
        ("team notin (vision)", False),
        ("team=speech,team=vision", False),
    ],
)
def test_it_selects_as_kubectl_does(text, matches):
    assert LabelSelector.parse(text).matches(LABELS) is matches
    assert LabelSelector.parse(str(LabelSelector.parse(text))).matches(LABELS) is matches


@pytest.mark.parametrize("text", ["a=b,", ",", "a b", "a in b", "a=(b)", "!a=b", "a=b&c=d"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not a label selector"):
        LabelSelector.parse(text)


@pytest.mark.parametrize(
    ("key", "operator", "values", "message"),
    [
        ("a", "In", [], "lists no values"),
        ("a", "NotIn", ["x),b in (y"], "not a valid value"),
        ("a,b", "Exists", [], "not a valid label key"),
        ("a", "DoesNotExist", ["x"], "takes no values"),
    ],
)
def test_a_stored_selector_decodes_but_is_refused_on_use(key, operator, values, message):
    term = LabelSelectorRequirement(key=key, operator=operator, values=values)
    selector = LabelSelector(match_expressions=[term])
    with pytest.raises(ValueError, match=message):
        str(selector)


def test_empty_parts_are_not_written():
    assert LabelSelector().to_wire() == {}
    assert LabelSelector.parse("!a").to_wire() == {
        "matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]
    }
