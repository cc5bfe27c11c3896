import asyncio
import time

import pytest

from kubeloop import (
    AlreadyExists,
    ApiError,
    Client,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    NotServed,
    TooManyRequests,
    Unreachable,
)
from kubeloop._client import listing
from kubeloop.envtest import Answer, Drop, Expire, Hang, LoseReply, eventually
from tests.support.widgets import ConfigMap, Widget, named, names


async def test_each_verb_round_trips(client, namespace):
    await client.create(Widget, named("dry"), namespace, dry_run=True)
    made = await client.create(Widget, named("a", spec={"colour": "red"}), namespace)
    assert await client.list(Widget, namespace) == [made]
    patched = await client.patch(Widget, "a", {"spec": {"colour": None, "size": 2}}, namespace)
    assert (patched.spec.colour, patched.spec.size) == (None, 2)
    step = [{"op": "replace", "path": "/spec/size", "value": 3}]
    assert (await client.patch(Widget, "a", step, namespace, type="json")).spec.size == 3
    scale = await client.patch(
        Widget, "a", {"spec": {"replicas": 4}}, namespace, subresource="scale"
    )
    assert scale["spec"] == {"replicas": 4}
    body = {"metadata": {"name": "a", "namespace": namespace}, "spec": {"size": 5}}
    applied = await client.apply(Widget, body)
    assert await client.replace(Widget, applied) == await client.get(Widget, "a", namespace)
    assert applied.spec.size == 5
    await client.delete(Widget, "a", namespace, uid=made.metadata.uid)
    assert await client.list(Widget, namespace) == []


async def test_api_errors_are_typed(client, control_plane, namespace):
    first = await client.create(ConfigMap, named("a"), namespace)
    await client.patch(ConfigMap, "a", {"data": {"k": "v"}}, namespace)
    with pytest.raises(AlreadyExists):
        await client.create(ConfigMap, named("a"), namespace)
    with pytest.raises(Conflict):
        await client.replace(ConfigMap, first)
    with pytest.raises(Conflict):
        await client.delete(ConfigMap, "a", namespace, uid="another")
    with pytest.raises(NotFound):
        await client.get(ConfigMap, "a?watch=true", namespace)
    with pytest.raises(Invalid) as invalid:
        await client.create(ConfigMap, named("Not Valid"), namespace)
    assert [cause.field for cause in invalid.value.causes] == ["metadata.name"]
    kubeconfig = await control_plane.service_account_kubeconfig("nobody", namespace)
    async with Client.connect(kubeconfig) as nobody:
        assert nobody.namespace == namespace
        with pytest.raises(Forbidden):
            await nobody.get(ConfigMap, "a")


async def test_selectors_choose_on_the_server(client, namespace):
    for name, labels in {"a": {"k": "1"}, "b": {"k": "2"}, "c": {"k": ""}, "d": {}}.items():
        await client.create(ConfigMap, named(name, labels), namespace)

    async def select(**selectors):
        return "".join(names(await client.list(ConfigMap, namespace, **selectors)))

    assert await select(labels={"k": "1"}) == "a"
    assert await select(labels={"k": ["", "2"]}) == "bc"
    assert await select(labels={"k": None}, fields={"metadata.name!": "a"}) == "bc"
    assert await select(fields={"metadata.name": "a,metadata.name=a"}) == ""


async def test_a_list_is_paged_and_starts_over_when_its_token_expires(client, proxy, namespace):
    for name in "abcde":
        await client.create(ConfigMap, named(name), namespace)
    async with Client.connect(proxy.kubeconfig, max_page_size=2) as proxied:
        assert names(await proxied.list(ConfigMap, namespace)) == list("abcde")
        assert ["continue" in r.query for r in proxy.requests] == [False, True, True]
        assert not any("resourceVersion" in r.query for r in proxy.requests)
        rule = proxy.inject(Expire(), lambda r: "continue" in r.query, times=None)
        assert names(await proxied.list(ConfigMap, namespace)) == list("abcde")
    assert rule.hits == 1


async def test_a_long_list_may_come_from_the_servers_cache_in_one_piece(client, proxy, namespace):
    for name in "abcde":
        await client.create(ConfigMap, named(name), namespace)
    async with Client.connect(proxy.kubeconfig, max_page_size=2) as proxied:

        async def is_whole():
            proxy.requests.clear()
            return names(await proxied.list(ConfigMap, namespace, allow_stale=True)) == list(
                "abcde"
            )

        await eventually(is_whole)
    assert [dict(r.query) for r in proxy.requests] == [{"limit": "2"}, {"resourceVersion": "0"}]


async def test_a_list_is_whole_when_its_pages_change_in_size(
    client, proxied, proxy, namespace, monkeypatch
):
    sizes = iter([1, 3, 2])
    monkeypatch.setattr(listing, "page_size", lambda *_: next(sizes))
    for name in "abcde":
        await client.create(ConfigMap, named(name), namespace)
    assert names(await proxied.list(ConfigMap, namespace)) == list("abcde")
    assert [r.query["limit"] for r in proxy.requests] == ["1", "3", "2"]


@pytest.mark.parametrize("code", [429, 503])
async def test_retry_after_is_honoured(proxied, proxy, namespace, code):
    proxy.inject(Answer(code, retry_after=1))
    start = time.monotonic()
    await proxied.create(ConfigMap, named("a"), namespace)
    assert time.monotonic() - start > 0.99
    assert [r.status for r in proxy.requests] == [code, 201]


async def test_retries_are_bounded_and_need_the_header(proxied, proxy, namespace):
    proxy.inject(Answer(500))
    with pytest.raises(ApiError):
        await proxied.create(ConfigMap, named("a"), namespace)
    proxy.inject(Answer(429, retry_after=0), times=None)
    with pytest.raises(TooManyRequests):
        await proxied.create(ConfigMap, named("a"), namespace)
    assert [r.status for r in proxy.requests] == [500] + [429] * 11


async def test_a_cut_read_is_repeated_but_a_cut_create_is_not(proxied, proxy, namespace):
    proxy.inject(LoseReply())
    with pytest.raises(Unreachable):
        await proxied.create(ConfigMap, {"metadata": {"generateName": "a-"}}, namespace)
    proxy.inject(Drop(), times=3)
    assert len(await proxied.list(ConfigMap, namespace)) == 1


async def test_a_hung_request_times_out_and_frees_its_slot(proxy, namespace):
    async with Client.connect(proxy.kubeconfig, timeout=2, max_in_flight=1) as client:
        proxy.inject(Hang())
        hung = asyncio.create_task(client.create(ConfigMap, named("a"), namespace))
        await eventually(lambda: proxy.requests)
        await client.create(ConfigMap, named("b"), namespace)
        assert hung.done()
        with pytest.raises(Unreachable, match="timed out"):
            await hung


async def test_a_rate_limit_spaces_requests(control_plane, namespace):
    async with Client.connect(control_plane.kubeconfig, qps=20, burst=2) as client:
        start = time.monotonic()
        await asyncio.gather(*(client.list(ConfigMap, namespace) for _ in range(12)))
        assert time.monotonic() - start > 0.45


async def test_connections_open_eight_at_a_time_and_a_hung_one_gives_way(control_plane):
    arrivals = []

    def accept(_, writer):  # It never answers a handshake.
        arrivals.append((time.monotonic(), writer))

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        config = control_plane.write_kubeconfig(server=url)
        async with Client.connect(config) as client, asyncio.TaskGroup() as group:
            start = time.monotonic()
            requests = [group.create_task(client.request("GET", "/version")) for _ in range(20)]
            await eventually(lambda: len(arrivals) >= 20)
            for request in requests:
                request.cancel()
        for _, writer in arrivals:
            writer.close()
    assert arrivals[8][0] - start > 0.2
    assert arrivals[16][0] - start > 0.4


async def test_any_kind_is_found_by_discovery(client, namespace):
    secret = await client.discover("v1", "Secret")
    made = await client.create(secret, named("a", stringData={"k": "v"}), namespace)
    assert made["data"] == {"k": "dg=="}
    role = await client.discover("rbac.authorization.k8s.io/v1", "ClusterRole")
    assert (await client.get(role, "system:discovery")).key.namespace == ""
    for api_version in ("v1", "nothing.example.com/v1"):
        with pytest.raises(NotServed, match="Nothing"):
            await client.discover(api_version, "Nothing")


async def test_every_warning_of_a_reply_is_logged_once(client, namespace, caplog):
    body = named("a", first_typo=1, **{'second, "typo"': 2})
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    for _ in range(2):
        await client.request("POST", path, {"dryRun": "All"}, body)
    assert [message for message in caplog.messages if "typo" in message] == [
        'The API server warns: unknown field "first_typo"',
        r'The API server warns: unknown field "second, \"typo\""',
    ]


async def test_warnings_that_a_proxy_has_joined_are_logged_apart(control_plane, caplog):
    joined = '299 - "joined, one", 110 cache "joined, but stale", 299 - "joined, two"'

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(f"HTTP/1.1 204 No Content\r\nWarning: {joined}\r\n\r\n".encode())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with Client.connect(control_plane.write_kubeconfig(server=url)) as client:
            await client.request("GET", "/version")
    logged = [message.partition(": ")[2] for message in caplog.messages if "joined" in message]
    assert logged == ["joined, one", "joined, two"]
