import asyncio
import itertools
import json
import types

import pytest

from kubeloop import Unreachable
from kubeloop._client import listing
from kubeloop._client.listing import list_all, page_bytes, page_size
from kubeloop._model.selectors import Selection
from tests.support.widgets import ConfigMap, names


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


def test_only_a_long_list_gets_pages_of_more_bytes():
    assert page_bytes(0) == page_bytes(500) == 1.5 * 2**20
    assert page_bytes(2048) == 4 * 2**20


class Pages:
    """Answers each request with the next reply, and with none once they have run out."""

    max_page_size = 1000

    def __init__(self, *replies):
        self.replies, self.log, self.has_run_out = list(replies), [], asyncio.Event()
        self.page_decoding = asyncio.Lock()

    async def send(self, request):
        self.log.append(f"ask for {request.params.get('continue', 'a')}")
        await asyncio.sleep(0)
        if not self.replies:
            self.has_run_out.set()
            await asyncio.Future()
        return self.replies.pop(0)

    def keep(self, objects):
        self.log.append(f"decode {objects[0].key.name}")
        return objects

    def list(self):
        return list_all(self, ConfigMap, "", Selection.of(None, None), self.keep)


def page(name, following=""):
    metadata = {"resourceVersion": "7", "continue": following}
    body = {"metadata": metadata, "items": [{"metadata": {"name": name}}]}
    return json.dumps(body, separators=(",", ":")).encode()


async def test_the_next_page_is_asked_for_before_the_last_is_decoded():
    server = Pages(page("a", "b"), page("b", "c"), page("c"))
    objects, version = await server.list()
    assert (names(objects), version) == (["a", "b", "c"], "7")
    assert server.log == ["ask for a", "ask for b", "decode a", "ask for c", "decode b", "decode c"]


async def test_a_page_that_is_cut_short_fails_the_list():
    with pytest.raises(Unreachable, match="not from a Kubernetes API"):
        await Pages(page("a", "b")[:-5], page("b")).list()


async def test_such_a_page_does_not_keep_a_list_from_being_cancelled():
    server = Pages(page("a", "b")[:-5])
    task = asyncio.create_task(server.list())
    await server.has_run_out.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize(("seconds", "turns"), [(0.015, 5), (0.0001, 0)], ids=["slow", "quick"])
async def test_the_loop_runs_between_the_pages_of_two_lists_if_they_are_slow_to_decode(
    monkeypatch, seconds, turns
):
    clock = types.SimpleNamespace(thread_time=itertools.count(step=seconds).__next__)
    monkeypatch.setattr(listing, "time", clock)
    server = Pages(page("a"), page("b"))

    lists = asyncio.gather(server.list(), server.list())
    while not lists.done():
        server.log.append("turn")
        await asyncio.sleep(0)

    between = server.log[server.log.index("decode a") : server.log.index("decode b")]
    assert between.count("turn") == turns
