"""Self-signed serving certificates, for the webhooks and the sandbox's API server."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubemolt.api import objects as obj

LOOPBACK = "127.0.0.1"
CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class Certificate:
    pem: Path
    key: Path


def self_signed(hosts: list[str], folder: Path, lifetime: timedelta = timedelta(days=3650)) -> Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kubemolt")])
    addresses = [x509.IPAddress(ipaddress.ip_address(h)) if h[-1].isdecimal() else x509.DNSName(h) for h in hosts]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(obj.now() - CLOCK_SKEW)
        .not_valid_after(obj.now() + lifetime)
        .add_extension(x509.SubjectAlternativeName(addresses), critical=False)
        .sign(key, hashes.SHA256())
    )
    files = Certificate(folder / "tls.crt", folder / "tls.key")
    pem = serialization.Encoding.PEM
    files.pem.write_bytes(certificate.public_bytes(pem))
    files.key.touch(mode=0o600)
    files.key.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    )
    return files


def bundle(*pems: bytes, newest: int | None = None) -> bytes:
    """Each of these certificates once, less those that have expired or cannot be read."""
    found: set[x509.Certificate] = set()
    for pem in pems:
        with suppress(ValueError):
            found.update(each for each in x509.load_pem_x509_certificates(pem) if each.not_valid_after_utc > obj.now())
    ordered = sorted(found, key=lambda each: (each.not_valid_after_utc, each.serial_number), reverse=True)
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in ordered[:newest])


def expiry(pem: bytes) -> datetime:
    return x509.load_pem_x509_certificates(pem)[0].not_valid_after_utc
