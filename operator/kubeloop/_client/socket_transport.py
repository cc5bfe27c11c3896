"""An asyncio transport for `direct.py`, in which OpenSSL reads and writes the socket itself.

The event loop's own TLS passes every byte through further buffers. They take about 60 KB for each
connection, and HTTP/1.1 needs a connection for each request in flight.
"""

import asyncio
import socket
import ssl

import aiohappyeyeballs

from kubeloop._client.connections import keepalive_socket

_RECORD_BYTES = 1 << 14
"""The largest TLS record. A smaller read would leave bytes in OpenSSL, unseen by the loop."""
_RECORDS_AT_ONCE = 512
"""A page of a list comes in hundreds of short records, too many for a turn of the loop each."""
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class SocketTransport:
    """Has `write`, `abort` and `is_closing` of `asyncio.Transport`, for a connected socket."""

    def __init__(self, sock: socket.socket, protocol: asyncio.Protocol) -> None:
        self._sock, self._protocol, self._loop = sock, protocol, asyncio.get_running_loop()
        self._unsent = bytearray()
        self._loop.add_reader(sock.fileno(), self._receive)

    def write(self, data: bytes) -> None:
        """Send what the socket takes now, and the rest as it drains."""
        self._unsent += data
        self._send()
        if self._unsent:
            self._loop.add_writer(self._sock.fileno(), self._resume_sending)

    def is_closing(self) -> bool:
        return self._sock.fileno() < 0

    def abort(self, error: OSError | None = None) -> None:
        """Close the socket, and tell the protocol in the loop's next turn."""
        self._unsent.clear()
        if not self.is_closing():
            self._loop.remove_reader(self._sock.fileno())
            self._loop.remove_writer(self._sock.fileno())
            self._sock.close()
            self._loop.call_soon(self._protocol.connection_lost, error)
            del self._protocol  # It refers back to us, so both would wait for a collection.

    def _send(self) -> None:
        try:
            while self._unsent:
                del self._unsent[: self._sock.send(self._unsent)]
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            self.abort(error)

    def _resume_sending(self) -> None:
        self._send()
        if not (self._unsent or self.is_closing()):
            self._loop.remove_writer(self._sock.fileno())

    def _receive(self) -> None:
        for _ in range(_RECORDS_AT_ONCE):
            try:
                data = self._sock.recv(_RECORD_BYTES)
            except _WOULD_BLOCK:
                return
            except OSError as error:
                self.abort(error)
                return
            if data:
                self._protocol.data_received(data)
            else:
                self.abort()
            if self.is_closing():
                return


async def open_socket(
    host: str, port: int, tls: ssl.SSLContext | None, tls_name: str
) -> socket.socket:
    """Return a non-blocking socket that is ready for a request, or raise `OSError`."""
    addresses = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    sock = await aiohappyeyeballs.start_connection(
        addresses, happy_eyeballs_delay=0.25, socket_factory=keepalive_socket
    )
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            sock = tls.wrap_socket(sock, server_hostname=tls_name, do_handshake_on_connect=False)
            await _handshake(sock)
    except BaseException:
        sock.close()
        raise
    return sock


async def _handshake(sock: ssl.SSLSocket) -> None:
    loop = asyncio.get_running_loop()
    while True:
        try:
            return sock.do_handshake()
        except ssl.SSLWantReadError:
            watch, unwatch = loop.add_reader, loop.remove_reader
        except ssl.SSLWantWriteError:
            watch, unwatch = loop.add_writer, loop.remove_writer
        ready = asyncio.Event()
        watch(sock.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            unwatch(sock.fileno())
