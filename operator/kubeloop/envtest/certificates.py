"""Generates the certificates and keys of one control plane."""

import dataclasses
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .ports import LOOPBACK

_Key = ec.EllipticCurvePrivateKey


@dataclasses.dataclass(frozen=True)
class Certificates:
    """A certificate authority, and its certificate for any server or client on loopback."""

    authority: Path
    certificate: Path
    key: Path
    token_signing_key: Path

    @classmethod
    def write(cls, folder: Path) -> Self:
        files = cls(*(folder / name for name in ("ca.crt", "tls.crt", "tls.key", "tokens.key")))
        authority_key, key, token_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
        files.authority.write_bytes(_authority(authority_key))
        files.certificate.write_bytes(_loopback_certificate(key, authority_key))
        files.key.write_bytes(_private(key))
        files.token_signing_key.write_bytes(_private(token_key))
        return files

    def client_context(self) -> ssl.SSLContext:
        """Return an SSL context that trusts a server that uses this certificate."""
        return ssl.create_default_context(cafile=self.authority)

    def server_context(self, *, api_server_only: bool = False) -> ssl.SSLContext:
        """Return an SSL context for a server. `api_server_only` requires a client certificate."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
        context.load_cert_chain(self.certificate, self.key)
        if api_server_only:
            context.verify_mode = ssl.CERT_REQUIRED
        return context


def _authority(key: _Key) -> bytes:
    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    builder = (
        _builder("envtest-ca", key, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _loopback_certificate(key: _Key, signer: _Key) -> bytes:
    names = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address(LOOPBACK))]
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    builder = (
        _builder("envtest", key, signer)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    )
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _builder(subject: str, key: _Key, signer: _Key) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "envtest-ca")]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )


def _private(key: _Key) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
