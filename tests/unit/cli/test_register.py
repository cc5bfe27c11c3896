import pytest

from trainop.crds import REVISION_ANNOTATION, is_older


def crd(revision, versions=("v1",)):
    metadata = {"annotations": {REVISION_ANNOTATION: revision}} if revision else {}
    return {"metadata": metadata, "spec": {"versions": [{"name": name} for name in versions]}}


@pytest.mark.parametrize(
    ("stored", "replaced"),
    [
        (crd(None), True),
        (crd("8"), True),
        (crd("9"), False),
        (crd("10"), False),
        (crd("2.0-beta"), False),
        (crd(None, ["v1", "v2"]), False),
    ],
)
def test_a_crd_is_replaced_only_if_it_is_known_to_be_older(stored, replaced):
    assert is_older(stored, crd("9")) == replaced
