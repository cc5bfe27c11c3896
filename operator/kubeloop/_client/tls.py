"""Builds an SSL context from PEM data, without needing a writable directory."""

import os
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO


@dataclass(frozen=True, slots=True)
class TlsSettings:
    """The CAs to trust and the client certificate. No `authority` means the system's CAs."""

    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    insecure: bool = False

    def context(self) -> ssl.SSLContext:
        """Build the context. This blocks, and raises `ValueError` for unusable data."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Trust an intermediate CA too.
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.authority:
            with _reading("the certificate authority"):  # Only its comments can be non-ASCII.
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if self.certificate:
            pair = self.certificate + b"\n" + self.key
            with _reading("the client certificate or its key"), _as_file(pair) as path:
                context.load_cert_chain(path, password=_reject_encrypted_key)
        return context


def _reject_encrypted_key() -> str:
    """Without this, OpenSSL would ask for the passphrase on the terminal."""
    raise ValueError("the client key is encrypted, which is not supported")


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise ValueError(f"{what} is not usable PEM data ({error.reason or error})") from None


@contextmanager
def _as_file(pem: bytes) -> Iterator[str]:
    """Yield a path for `ssl`, which reads keys only from files. On Linux the file is in memory."""
    linux = sys.platform == "linux"
    with _file_in_memory() if linux else NamedTemporaryFile() as file:
        file.write(pem)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if linux else file.name


def _file_in_memory() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # conda's builds of Python lack it.
        return os.fdopen(os.memfd_create("pem"), "wb")
    return TemporaryFile(dir="/dev/shm")
