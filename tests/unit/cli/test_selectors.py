import pytest

from trainop.client.selectors import LabelSelector
from trainop.errors import UserError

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


@pytest.mark.parametrize("text", ["a=b,", ",", "a b", "a in b", "a=(b)", "!a=b", "a=b&c=d"])
def test_anything_else_is_refused(text):
    with pytest.raises(UserError, match="is not a label selector"):
        LabelSelector.parse(text)
