"""The certificate authority that sandboxes trust, so that the gateway can read their requests."""

import os
import ssl
import tempfile
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason

PEM = serialization.Encoding.PEM
Key = ec.EllipticCurvePrivateKey
_NAME = "Nightcrew sandbox authority"


class Authority:
    def __init__(self, key: Key, certificate: x509.Certificate) -> None:
        self.certificate_pem = certificate.public_bytes(PEM)
        self.fingerprint = certificate.fingerprint(hashes.SHA256()).hex()
        self._key = key
        self._contexts = lru_cache(maxsize=256)(self._issue)

    @classmethod
    def load(cls, directory: Path) -> "Authority":
        """Read the authority in `directory`, making it on first use."""
        file = directory / "authority.pem"
        if not file.exists():
            _create(file)
        try:
            pem = file.read_bytes()
            key = serialization.load_pem_private_key(pem, password=None)
            if not isinstance(key, Key):
                raise ValueError("the key is of another kind")
            return cls(key, x509.load_pem_x509_certificate(pem))
        except ValueError:
            detail = f"{file} is damaged. Delete it, and a new one will be made."
            raise Halt(Reason.SANDBOX_ERROR, detail) from None

    def context_for(self, host: str) -> ssl.SSLContext:
        """What a server needs in order to answer as `host`."""
        return self._contexts(host, datetime.now(UTC).date())

    def _issue(self, host: str, _renewed_on: date) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        name: x509.GeneralName
        try:
            name = x509.IPAddress(ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        certificate = (
            _draft("Nightcrew gateway", key, self._key, days=30)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl loads from nothing else
            file.write(_pem(key, certificate))
            context.load_cert_chain(file.name)
        return context


def _create(file: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _draft(_NAME, key, key, days=20 * 365).sign(key, hashes.SHA256())
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft:
        draft.write(_pem(key, certificate))
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # of workers that start together, the first one wins
            os.link(draft.name, file)


def _draft(subject: str, key: Key, signer: Key, *, days: int) -> x509.CertificateBuilder:
    """Python 3.13 refuses certificates without key identifiers and key usage."""
    now, signs = datetime.now(UTC), key is signer
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs,
        crl_sign=signs,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _NAME)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))  # a remote engine has its own clock
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(signs, 0 if signs else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(signer_id, critical=False)
    )


def _pem(key: Key, certificate: x509.Certificate) -> bytes:
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + certificate.public_bytes(PEM)
