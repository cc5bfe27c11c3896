"""The transport under the direct pool, against servers on loopback."""

import asyncio
import contextlib
import random
import ssl

import psutil
import pytest

from kubeloop._client.socket_transport import SocketTransport, open_socket
from kubeloop.envtest import eventually
from kubeloop.envtest.certificates import Certificates

LARGE = random.Random(1).randbytes(12 << 20)
"""More than the kernel's buffers hold, so that sending has to wait."""


class Receiver(asyncio.Protocol):
    def __init__(self):
        self.data, self.losses = bytearray(), []

    def data_received(self, data):
        self.data += data

    def connection_lost(self, error):
        self.losses.append(error)


@pytest.fixture
def tls(tmp_path):
    """The contexts of a server and of a client that trusts it."""
    files = Certificates.write(tmp_path)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(files.certificate, files.key)
    return server, ssl.create_default_context(cafile=files.authority)


@contextlib.asynccontextmanager
async def serving(handle, context=None):
    async def serve(reader, writer):
        with contextlib.suppress(OSError):
            await handle(reader, writer)
        writer.transport.abort()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as server:
        yield server.sockets[0].getsockname()[1]


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)


def sockets_to(port):
    return [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]


@pytest.mark.parametrize("encrypted", [True, False])
async def test_more_than_the_socket_takes_at_once_arrives_whole_and_in_order(tls, encrypted):
    server, client = tls if encrypted else (None, None)
    async with serving(echo, server) as port:
        receiver = Receiver()
        sock = await open_socket("localhost", port, client, "localhost")
        transport = SocketTransport(sock, receiver)
        transport.write(LARGE)
        transport.write(b"end")
        await eventually(lambda: len(receiver.data) >= len(LARGE) + 3)
        assert not asyncio.get_running_loop().remove_writer(sock.fileno()), "it would spin"
        transport.abort()
    assert receiver.data == LARGE + b"end"


async def test_a_server_that_leaves_during_a_write_is_reported_once(tls):
    async with serving(lambda reader, _: reader.read(1), tls[0]) as port:
        receiver = Receiver()
        sock = await open_socket("127.0.0.1", port, tls[1], "127.0.0.1")
        transport = SocketTransport(sock, receiver)
        transport.write(LARGE)
        await eventually(lambda: receiver.losses)
        transport.write(b"late")
        transport.abort()
        await asyncio.sleep(0)
        assert (len(receiver.losses), transport.is_closing(), sockets_to(port)) == (1, True, [])


@pytest.mark.parametrize(("trusted", "name"), [(True, "other.example"), (False, "localhost")])
async def test_a_certificate_of_another_name_or_authority_is_refused(tls, trusted, name):
    client = tls[1] if trusted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    async with serving(echo, tls[0]) as port:
        with pytest.raises(ssl.SSLCertVerificationError) as refusal:
            await open_socket("127.0.0.1", port, client, name)
        assert ("mismatch" in str(refusal.value), sockets_to(port)) == (trusted, [])


async def test_a_handshake_that_is_cancelled_leaves_no_socket(tls):
    greeted = asyncio.Event()

    async def never_answer(reader, _):
        await reader.read(1)
        greeted.set()
        await reader.read()

    async with serving(never_answer) as port:
        opening = asyncio.create_task(open_socket("127.0.0.1", port, tls[1], "localhost"))
        await greeted.wait()
        assert len(sockets_to(port)) == 1
        opening.cancel()
        await asyncio.wait([opening])
        assert sockets_to(port) == []
