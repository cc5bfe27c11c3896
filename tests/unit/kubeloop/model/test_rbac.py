import itertools

from hypothesis import given
from hypothesis import strategies as st

from kubeloop import merge_rules


def some_of(*choices):
    return st.lists(st.sampled_from(choices), max_size=3)


RULE = st.fixed_dictionaries(
    {
        "apiGroups": some_of("", "apps"),
        "resources": some_of("pods", "pods/log", "services"),
        "verbs": some_of("get", "list", "patch"),
    }
)


def rights(rules):
    parts = ((rule["apiGroups"], rule["resources"], rule["verbs"]) for rule in rules)
    return [right for each in parts for right in itertools.product(*each)]


@given(st.lists(RULE))
def test_merged_rules_grant_each_of_the_same_rights_once_whatever_their_order(rules):
    merged = merge_rules(rules)

    assert sorted(rights(merged)) == sorted(set(rights(rules)))
    assert merged == merge_rules(reversed(rules))


def test_a_rule_for_some_names_is_not_widened_to_all():
    every = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}
    named = every | {"verbs": ["get"], "resourceNames": ["mine"]}

    assert merge_rules([named, every]) == [every, named]
