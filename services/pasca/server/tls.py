"""The server's certificate, which serves both HTTPS and the workers."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from pasca.errors import InputError


@dataclass(frozen=True)
class Tls:
    certificate: bytes
    key: bytes = field(repr=False)
    # Workers dial an address, and check the certificate against this name in its place.
    name: str

    @classmethod
    def read(cls, certificate: Path, key: Path) -> Self:
        try:
            # An empty password refuses an encrypted key, where OpenSSL would prompt.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise InputError(
                f"{certificate} and {key} should be a PEM certificate and its unencrypted key "
                f"({error.strerror})."
            ) from None
        chain = x509.load_pem_x509_certificates(certificate.read_bytes())
        # Workers get these, and the file may hold the key too.
        pem = b"".join(link.public_bytes(Encoding.PEM) for link in chain)
        try:
            names = chain[0].extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except x509.ExtensionNotFound:
            raise InputError(f"{certificate} has no subject alternative name.") from None
        return cls(pem, key.read_bytes(), str(names[0].value).replace("*", "server"))
