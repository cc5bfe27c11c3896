import asyncio

import aiohttp
import pytest
from aiohttp import web

from kubeloop import Manager
from kubeloop._util.timers import Timers


@pytest.fixture
def manager(client):
    addresses = {"metrics_address": "127.0.0.1:0", "health_address": "127.0.0.1:0"}
    return Manager(client, **addresses, timers=Timers(health_check=0.05))


async def get(manager, server, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{manager.ports[server]}{path}") as reply:
        return reply.status, await reply.text()


@pytest.mark.parametrize(
    ("declare", "path", "other"),
    [("readiness_check", "/readyz", "/healthz"), ("liveness_check", "/healthz", "/readyz")],
)
async def test_a_check_decides_its_own_probe(declare, path, other, manager):
    answers = []

    @getattr(manager, declare)
    async def database():
        answer = answers.pop()
        if isinstance(answer, Exception):
            raise answer
        return await asyncio.Future() if answer == "hang" else answer

    getattr(manager, declare)(lambda: True)
    async with manager.running():
        for answer, expected in [
            (True, (200, "ok")),
            (False, (500, "database is false")),
            (OSError("a password"), (500, "database raised OSError: see the log")),
            ("hang", (500, "database gave no answer in 0.05 s")),
            ("down", (500, "database must return True or False, not str")),
        ]:
            answers.append(answer)
            assert await get(manager, "health", path) == expected
            assert await get(manager, "health", other) == (200, "ok")


async def test_a_route_is_served_beside_the_metrics(manager):
    @manager.route("GET", "/debug/{name}")
    async def debug(request):
        return web.Response(text=request.match_info["name"])

    with pytest.raises(ValueError, match="GET /metrics is served already"):
        manager.route("get", "/metrics")(debug)
    async with manager.running():
        assert await get(manager, "metrics", "/debug/queue") == (200, "queue")
        assert (await get(manager, "metrics", "/metrics"))[0] == 200
        assert (await get(manager, "health", "/debug/queue"))[0] == 404
        with pytest.raises(RuntimeError, match="before the manager runs"):
            manager.route("GET", "/late")(debug)
