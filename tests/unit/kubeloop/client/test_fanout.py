import asyncio

import pytest

from kubeloop import NotFound, for_each
from tests.support.fake_clock import on_fake_clock


class Requests:
    """Even numbers fail, and later ones end sooner."""

    def __init__(self):
        self.started, self.under_way, self.most = [], 0, 0

    async def __call__(self, number):
        self.started.append(number)
        self.under_way += 1
        self.most = max(self.most, self.under_way)
        try:
            await asyncio.sleep(100 - number)
        finally:
            self.under_way -= 1
        if number % 2 == 0:
            raise NotFound(str(number))


@on_fake_clock
async def test_all_are_tried_a_few_at_a_time_and_failures_come_back_in_order():
    requests = Requests()

    failures = await for_each(range(10), requests, at_once=3)

    assert (requests.started, requests.most) == (list(range(10)), 3)
    assert [(item, str(error)) for item, error in failures] == [
        (n, str(n)) for n in range(0, 10, 2)
    ]


@on_fake_clock
async def test_giving_up_starts_no_more_and_lets_the_rest_end():
    requests = Requests()

    failures = await for_each(range(10), requests, at_once=3, give_up=True)

    assert (requests.started, [item for item, _ in failures]) == ([0, 1, 2], [0, 2])


@on_fake_clock
async def test_a_bug_leaves_nothing_running():
    requests = Requests()

    with pytest.raises(ExceptionGroup) as raised:
        await for_each([1, 3, None], requests)

    assert raised.group_contains(TypeError)
    assert requests.under_way == 0


@pytest.mark.parametrize("count", [1, 2, 40])
@pytest.mark.parametrize("error", [KeyError, SystemExit, asyncio.CancelledError])
@on_fake_clock
async def test_an_exception_comes_in_a_group_for_any_number_of_items(count, error):
    async def act(number):
        if number == 0:
            raise error
        await asyncio.Future()

    with pytest.raises(BaseExceptionGroup) as raised:
        await for_each(range(count), act)

    assert list(map(type, raised.value.exceptions)) == [error]
