import asyncio
import json
import time

import aiohttp
import pytest

from kubeloop import NotFound
from kubeloop.envtest import Answer, Drop, Expire, Hang, LoseReply, eventually


@pytest.fixture
async def http(control_plane, proxy):
    """A bare client, so that no retry hides what the proxy does."""
    async with aiohttp.ClientSession(
        proxy.url,
        connector=aiohttp.TCPConnector(ssl=control_plane.certificates.client_context()),
        headers={"Authorization": f"Bearer {control_plane.token}", "User-Agent": "bare"},
    ) as session:
        yield session


@pytest.fixture
def maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


@pytest.fixture
async def watch(http, proxy, maps):
    version = (await (await http.get(maps)).json())["metadata"]["resourceVersion"]
    async with http.get(maps, params={"watch": "true", "resourceVersion": version}) as reply:
        await eventually(proxy.watches)
        yield reply.content


def named(name):
    return {"metadata": {"name": name}}


async def test_requests_pass_through_and_are_recorded(http, proxy, maps):
    assert (await http.post(maps, json=named("a"), params={"dryRun": "All"})).status == 201

    [seen] = proxy.requests
    assert (seen.method, seen.path, seen.query) == ("POST", maps, {"dryRun": "All"})
    assert (seen.status, seen.user_agent, seen.resource) == (201, "bare", "configmaps")


async def test_the_callers_own_token_decides(control_plane, http, maps, namespace):
    token = await control_plane.service_account_token("nobody", namespace)
    assert (await http.get(maps, headers={"Authorization": f"Bearer {token}"})).status == 403
    assert (await http.get(maps, headers={"Authorization": "Bearer wrong"})).status == 401


async def test_an_answer_applies_to_as_many_matching_requests_as_asked(http, proxy, maps):
    proxy.inject(Answer(429, retry_after=3), lambda request: request.is_write, times=2)

    assert (await http.get(maps)).status == 200
    replies = [await http.post(maps, json=named("a")) for _ in range(3)]

    assert [reply.status for reply in replies] == [429, 429, 201]
    assert replies[0].headers["Retry-After"] == "3"
    assert (await replies[0].json())["reason"] == "TooManyRequests"


async def test_a_dropped_write_is_not_applied_and_one_with_a_lost_reply_is(
    http, proxy, client, maps
):
    for fault, name in ((Drop(), "dropped"), (LoseReply(), "lost")):
        proxy.inject(fault)
        with pytest.raises(aiohttp.ClientError):
            await http.post(maps, json=named(name))

    assert await client.request("GET", f"{maps}/lost")
    with pytest.raises(NotFound):
        await client.request("GET", f"{maps}/dropped")


async def test_requests_hang_while_the_rule_lasts(http, proxy, maps):
    with proxy.inject(Hang(), times=None), pytest.raises(TimeoutError):
        await asyncio.wait_for(http.get(maps), 0.2)
    assert (await http.get(maps)).status == 200


async def test_expiry_takes_the_form_that_the_api_server_gives_it(http, proxy, watch, maps):
    proxy.inject(Expire())
    assert (await http.get(maps, params={"continue": "token"})).status == 410

    assert proxy.interrupt_watches(Expire()) == 1
    event = json.loads(await watch.read())
    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)


async def test_a_dropped_watch_breaks(proxy, watch):
    proxy.interrupt_watches(Drop())
    with pytest.raises(aiohttp.ClientError):
        await watch.read()


async def test_a_hung_watch_stays_open_and_silent(proxy, watch, client, maps):
    proxy.interrupt_watches(Hang())
    await client.request("POST", maps, body=named("a"))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(watch.readline(), 0.3)


async def test_a_held_watch_delivers_its_events_on_release(proxy, watch, client, maps):
    with proxy.holding_watches():
        await client.request("POST", maps, body=named("a"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(watch.readline(), 0.3)
    assert json.loads(await watch.readline())["object"]["metadata"]["name"] == "a"


async def test_a_lagging_watch_is_late(proxy, watch, client, maps):
    proxy.watch_lag = 0.3
    start = time.monotonic()
    await client.request("POST", maps, body=named("a"))
    await watch.readline()
    assert time.monotonic() - start >= 0.29
