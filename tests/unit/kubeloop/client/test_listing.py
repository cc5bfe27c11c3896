import pytest

from kubeloop._client.listing import page_size


@pytest.mark.parametrize(
    ("decoded", "seconds", "expected"),
    [
        pytest.param(0, 0, 100, id="nothing to go by"),
        pytest.param(100, 0.003, 500, id="small objects"),
        pytest.param(100, 0.060, 25, id="large objects"),
        pytest.param(100, 0, 1000, id="too quick for the clock"),
        pytest.param(100, 9, 10, id="very slow"),
    ],
)
def test_a_page_is_sized_by_how_long_the_last_took(decoded, seconds, expected):
    assert page_size(decoded, seconds, 1000) == expected
