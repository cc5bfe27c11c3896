"""Builds an SSL context from PEM data, without needing a writable directory."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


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
            with (
                _reading("the client certificate or its key"),
                _as_file(pair) as certificate,
                _as_file(pair) as key,
            ):
                context.load_cert_chain(certificate, key, password=_reject_encrypted_key)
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
    """Yield a path that can be read once, since `ssl` reads keys only from files.

    It is a pipe, so the key never touches a disk. conda's Python has no `os.memfd_create`.
    """
    source, sink = os.pipe()
    try:
        os.set_blocking(sink, False)
        with os.fdopen(sink, "wb", buffering=0) as file:
            if (written := file.write(pem)) != len(pem):
                raise ValueError(f"the client certificate and its key exceed {written} bytes")
        yield f"/dev/fd/{source}"
    finally:
        os.close(source)
