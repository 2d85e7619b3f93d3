"""An authority as older clusters have it: neither it nor what it signs has key identifiers."""

from datetime import timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubemolt.api import objects as obj
from kubemolt.cluster.certificates import self_signed

_NAME = x509.Name.from_rfc4514_string("CN=kubernetes")


def issue(address, folder):
    """A new authority's file, and a serving certificate that it has signed."""
    key = ec.generate_private_key(ec.SECP256R1())

    def signed(subject, public_key, extension):
        period = obj.now() - timedelta(hours=1), obj.now() + timedelta(hours=1)
        builder = x509.CertificateBuilder(_NAME, subject, public_key, x509.random_serial_number(), *period)
        certificate = builder.add_extension(extension, critical=True).sign(key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    folder.mkdir()
    authority, serving = folder / "ca.crt", self_signed([address], folder)
    authority.write_bytes(signed(_NAME, key.public_key(), x509.BasicConstraints(ca=True, path_length=None)))
    request = x509.load_pem_x509_certificate(serving.pem.read_bytes())
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    serving.pem.write_bytes(signed(request.subject, request.public_key(), names))
    return authority, serving
