"""Throwaway certificate authorities."""

import ipaddress
import ssl
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
_CURVES = {"ec": ec.SECP256R1(), "ec-384": ec.SECP384R1(), "ec-521": ec.SECP521R1()}


def new_key(key_type: str = "ec") -> PrivateKey:
    """`rsa`, `ec` (P-256), `ec-384` or `ec-521`."""
    return rsa.generate_private_key(65537, 2048) if key_type == "rsa" else ec.generate_private_key(_CURVES[key_type])


def key_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@dataclass(frozen=True)
class KeyPair:
    """A certificate and its private key."""

    key: PrivateKey
    certificate: x509.Certificate

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    def save(self, path: Path) -> Path:
        path.touch(0o600)
        path.write_bytes(self.certificate_pem + key_pem(self.key))
        return path


def issue(
    name: str,
    issuer: KeyPair | None = None,
    *,
    authority: bool = False,
    groups: Sequence[str] = (),
    key_type: str = "ec",
    expires: datetime | None = None,
) -> KeyPair:
    """A certificate, self-signed if there is no issuer. A leaf is good for clients and for loopback servers."""
    key = new_key(key_type)
    signer = issuer.key if issuer else key
    organisations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    subject = x509.Name([*organisations, x509.NameAttribute(NameOID.COMMON_NAME, name)])
    now = datetime.now(UTC)
    expires = expires or now + timedelta(days=365)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(min(now, expires) - timedelta(hours=1))
        .not_valid_after(expires)
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .add_extension(x509.KeyUsage(True, False, False, False, False, authority, authority, False, False), True)
    )
    if not authority:
        hosts = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    return KeyPair(key, builder.sign(signer, hashes.SHA256()))


class Authority:
    """A CA and one loopback server certificate, kept in a directory so that other processes can share them."""

    def __init__(self, directory: Path) -> None:
        self.ca_file = directory / "ca.crt"
        self.server_file = directory / "server.pem"
        own_file = directory / "ca.pem"
        if not own_file.exists():
            directory.mkdir(parents=True, exist_ok=True)
            root = issue(f"sandbox-{uuid.uuid4().hex[:8]}", authority=True)
            root.save(own_file)
            self.ca_file.write_bytes(root.certificate_pem)
            issue("localhost", root).save(self.server_file)
        key = serialization.load_pem_private_key(own_file.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self.root = KeyPair(key, x509.load_pem_x509_certificate(self.ca_file.read_bytes()))

    def server_context(self, *, ask_for_client_certificate: bool = False) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server_file)
        if ask_for_client_certificate:
            context.load_verify_locations(self.ca_file)
            context.verify_mode = ssl.CERT_OPTIONAL
        return context

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)
