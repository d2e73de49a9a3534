"""From a vault object to mounted files, and from a file to a TLS Secret's keys."""

import base64
import binascii
import re

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_der_private_key,
    pkcs12,
)

from sandbox.node.objects import MountError, Wanted
from sandbox.wire import Json

_BLOCK = re.compile(rb"^-----BEGIN ([A-Z0-9 ]+)-----\s*$(.*?)^-----END \1-----", re.DOTALL | re.MULTILINE)
_CURVES = {"P-256": ec.SECP256R1(), "P-384": ec.SECP384R1(), "P-521": ec.SECP521R1()}
_CERTIFICATE = "CERTIFICATE"


def render(wanted: Wanted, bundle: Json, *, split: bool) -> dict[str, bytes]:
    """File contents by suffix: "" for the object's own file, and perhaps ".crt" and ".key"."""
    try:
        if wanted.type == "cert":
            return {"": _pem(_CERTIFICATE, base64.b64decode(bundle["cer"]))}
        if wanted.type == "key":
            return {"": _public_key(bundle["key"])}
        content: bytes = bundle["value"].encode()
        files = {}
        if bundle.get("kid"):
            if bundle.get("contentType") == "application/x-pkcs12" and wanted.format != "pfx":
                content = _pfx_to_pem(base64.b64decode(content))
            if split:
                blocks = _blocks(content)
                files[".crt"] = b"".join(_pem(label, der) for label, der in blocks if label == _CERTIFICATE)
                files[".key"] = b"".join(_pem(label, der) for label, der in blocks if label != _CERTIFICATE)
        return {suffix: _decode(data, wanted.encoding) for suffix, data in {"": content, **files}.items()}
    except ValueError as error:
        raise MountError(f"failed to get content of objectName:{wanted.name}: {error}") from error


def tls_part(content: bytes, key: str) -> bytes:
    """One key of a kubernetes.io/tls Secret. Raises ValueError if the driver would refuse."""
    blocks = _blocks(content)
    if key == "tls.crt":
        if certificates := [_pem(label, der) for label, der in blocks if label == _CERTIFICATE]:
            return b"".join(certificates)
        archive = pkcs12.load_pkcs12(content, None)
        parts = [each.certificate.public_bytes(Encoding.PEM) for each in archive.additional_certs]
        if archive.cert:
            # Go keeps the bag's attribute as a PEM header. By convention it is the leaf's SHA-1 fingerprint.
            leaf = archive.cert.certificate
            header = f"localKeyId: {leaf.fingerprint(hashes.SHA1()).hex()}\n\n"
            parts.insert(0, _pem(_CERTIFICATE, leaf.public_bytes(Encoding.DER), header))
        return b"".join(parts)
    if key != "tls.key":
        raise ValueError(f"key {key!r} is not supported. Only tls.crt and tls.key are")
    keys = [der for label, der in blocks if label != _CERTIFICATE]
    private = (
        load_der_private_key(keys[-1], None, unsafe_skip_rsa_key_validation=True)
        if keys
        else pkcs12.load_pkcs12(content, None).key
    )
    if private is None:
        raise ValueError("no private key found")
    return private.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


def _decode(content: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        return binascii.a2b_base64(content.translate(None, b"\r\n"), strict_mode=True)
    return binascii.unhexlify(content) if encoding == "hex" else content


def _blocks(content: bytes) -> list[tuple[str, bytes]]:
    return [
        (label.decode(), base64.b64decode(b"".join(line for line in body.splitlines() if b":" not in line)))
        for label, body in _BLOCK.findall(content)
    ]


def _pem(label: str, der: bytes, header: str = "") -> bytes:
    text = base64.b64encode(der).decode()
    lines = "".join(f"{text[start : start + 64]}\n" for start in range(0, len(text), 64))
    return f"-----BEGIN {label}-----\n{header}{lines}-----END {label}-----\n".encode()


def _pfx_to_pem(archive: bytes) -> bytes:
    key, leaf, others = pkcs12.load_key_and_certificates(archive, None)
    chain = _leaf_first([leaf, *others] if leaf else others)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) if key else b""
    return private + b"".join(certificate.public_bytes(Encoding.PEM) for certificate in chain)


def _leaf_first(stored: list[x509.Certificate]) -> list[x509.Certificate]:
    chain = [each for each in stored if not any(other != each and other.issuer == each.subject for other in stored)]
    if len(chain) != 1:
        return stored
    while parents := [each for each in stored if each not in chain and each.subject == chain[-1].issuer]:
        chain.append(parents[0])
    return chain if len(chain) == len(stored) else stored


def _public_key(web_key: Json) -> bytes:
    def number(name: str) -> int:
        return int.from_bytes(base64.urlsafe_b64decode(web_key[name] + "=="), "big")

    numbers: rsa.RSAPublicNumbers | ec.EllipticCurvePublicNumbers
    if web_key["kty"].startswith("RSA"):
        numbers = rsa.RSAPublicNumbers(number("e"), number("n"))
    else:
        numbers = ec.EllipticCurvePublicNumbers(number("x"), number("y"), _CURVES[web_key["crv"]])
    return numbers.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
