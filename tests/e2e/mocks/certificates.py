"""A private certificate authority, such as a company has."""

import ipaddress
import ssl
from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """Keeps its files in `folder`. `path` is its own certificate."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"CA {folder.name}")])
        self.path = folder / "ca.pem"
        self.path.write_bytes(self.sign(self.name, self.key, x509.BasicConstraints(True, None)))

    def sign(self, subject, key, extension, expired=False):
        end = datetime.now(timezone.utc) + timedelta(days=-1 if expired else 1)
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), x509.random_serial_number()
        ).not_valid_before(end - timedelta(days=2)).not_valid_after(end)
        builder = builder.add_extension(extension, critical=True)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, *names, expired=False):
        """The path of a file with a server's certificate and key."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "Mock")])
        extension = x509.SubjectAlternativeName(map(alternative_name, names))
        path = self.folder / f"{x509.random_serial_number():x}.pem"
        path.write_bytes(self.sign(subject, key, extension, expired) + key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return path

    def server_context(self, *names, expired=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*names, expired=expired))
        return context
