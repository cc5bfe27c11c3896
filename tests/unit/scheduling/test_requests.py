import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as reference

from kubeloop._model.scalars import QUANTITY_PATTERN
from tests.support.placement import REQUESTS
from trainop.scheduling.podspec import SchedulingSpec
from trainop.scheduling.quantity import from_milli, to_milli

SUFFIXES = ["", *"numkMGT", "Ki", "Mi", "Gi", "Ti", "e3", "E-2", "e+0"]


@pytest.mark.parametrize("case", REQUESTS)
def test_a_pods_request_follows_the_schedulers_formula(case):
    spec, milli = REQUESTS[case]
    assert SchedulingSpec.model_validate(spec).requests() == {"cpu": milli}


def test_each_resource_falls_back_to_its_own_limit_and_overhead_comes_on_top():
    resources = {"requests": {"cpu": 1}, "limits": {"cpu": 2, "nvidia.com/gpu": 8}}
    spec = SchedulingSpec.model_validate(
        {"containers": [{"resources": resources}], "overhead": {"cpu": "250m"}}
    )
    assert spec.requests() == {"cpu": 1250, "nvidia.com/gpu": 8000}


@pytest.mark.parametrize(
    ("parts", "total"),
    [
        (["0.1", "0.2"], "300m"),
        (["1.5Gi", "512Mi"], "2Gi"),
        (["1G", "1Gi"], "2073741824"),
        ([512, "512"], "1024"),
        (["9007199254740992", 1], "9007199254740993"),
    ],
)
def test_sums_are_exact(parts, total):
    written = from_milli(sum(map(to_milli, parts)))
    assert reference(written) == sum(map(reference, parts))
    assert written == total


@given(st.decimals(0, 10**6, places=6), st.sampled_from(SUFFIXES))
def test_quantities_are_read_as_the_official_client_reads_them(number, suffix):
    text = f"{number:f}{suffix}"
    assert to_milli(text) == math.ceil(reference(text) * 1000)


@given(st.integers(0, 2**63) | st.builds(lambda n, p: 1000 * n << p, *[st.integers(0, 50)] * 2))
def test_what_is_written_reads_back_the_same(milli):
    assert to_milli(from_milli(milli)) == milli


@given(st.from_regex(QUANTITY_PATTERN, fullmatch=True) | st.text())
def test_any_text_is_rejected_or_gives_an_amount_of_bounded_size(text):
    try:
        milli = to_milli(text)
    except ValueError as error:
        assert "is not a quantity" in str(error)
    else:
        assert abs(milli) < 1000 * 2**63
