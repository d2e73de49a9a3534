"""Certificates and keys in the forms that Key Vault stores and serves."""

import base64
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from sandbox import pki
from sandbox.wire import Json

CONTENT_TYPES = {"pfx": "application/x-pkcs12", "pem": "application/x-pem-file"}


def new_bundle(name: str, form: str, key_type: str, issuers: int, expires: datetime | None) -> str:
    """The value of the secret behind a new certificate: its key, the leaf and `issuers` CAs."""
    chain: list[pki.KeyPair] = []
    for depth in range(issuers):
        chain.insert(0, pki.issue(f"Sandbox CA {depth}", chain[0] if chain else None, authority=True))
    leaf = pki.issue(name[:64], chain[0] if chain else None, key_type=key_type, expires=expires)
    if form == "pem":
        return (pki.key_pem(leaf.key) + b"".join(pair.certificate_pem for pair in [leaf, *chain])).decode()
    authorities = [pair.certificate for pair in chain]
    archive = pkcs12.serialize_key_and_certificates(
        None, leaf.key, leaf.certificate, authorities, serialization.NoEncryption()
    )
    return base64.b64encode(archive).decode()


def leaf_of(bundle: str, form: str) -> x509.Certificate:
    """The certificate that belongs to the bundle's private key."""
    if form == "pfx":
        leaf = pkcs12.load_key_and_certificates(base64.b64decode(bundle), None)[1]
        if leaf is None:
            raise ValueError("Key Vault refuses a PFX without a certificate for its key.")
        return leaf
    public = serialization.load_pem_private_key(bundle.encode(), None).public_key()
    return next(each for each in x509.load_pem_x509_certificates(bundle.encode()) if each.public_key() == public)


def web_key(public: object) -> Json:
    """A public key as a JSON Web Key."""
    if isinstance(public, rsa.RSAPublicKey):
        numbers = public.public_numbers()
        return {"kty": "RSA", "n": _number(numbers.n, public.key_size), "e": _number(numbers.e, numbers.e.bit_length())}
    assert isinstance(public, ec.EllipticCurvePublicKey)
    point, bits = public.public_numbers(), public.key_size
    return {"kty": "EC", "crv": f"P-{bits}", "x": _number(point.x, bits), "y": _number(point.y, bits)}


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _number(value: int, bits: int) -> str:
    return base64url(value.to_bytes((bits + 7) // 8, "big"))
