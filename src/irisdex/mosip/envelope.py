"""The encryption around a data share: AES-GCM, under a key that is wrapped for the partner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import MGF1, OAEP
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key, pkcs12

from irisdex.errors import InputError
from irisdex.formats.files import first_character
from irisdex.formats.xml_tree import base64_bytes
from irisdex.mosip.messages import Reason, RequestError

_SPLITTER, _VERSION_2 = b"#KEY_SPLITTER#", b"VER_R2"
_WRAPPING = OAEP(MGF1(SHA256()), SHA256(), None)
_ASSOCIATED_BYTES, _NONCE_BYTES = 32, 12
_OLDER_NONCE_BYTES = 32, 16  # in the specification, and in MOSIP's mock


def load_key(path: str, password: str | None) -> RSAPrivateKey:
    """The partner's private key, from a PEM or PKCS #12 file."""
    data, secret = Path(path).read_bytes(), password.encode() if password else None
    try:
        if b"-----BEGIN" in data:
            key: object = load_pem_private_key(data, secret)
        else:
            key = pkcs12.load_key_and_certificates(data, secret)[0]
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(
            f"{path}: is not a private key in PEM or PKCS #12 form, or "
            "IRISDEX_MOSIP_KEY_PASSWORD does not fit it"
        ) from None
    if not isinstance(key, RSAPrivateKey):
        raise InputError(f"{path}: holds no RSA private key")
    return key


def contents(share: bytes, keys: Sequence[RSAPrivateKey]) -> bytes:
    """What an envelope holds, if one of `keys` opens it. A share without one is as it is."""
    if first_character(share[:256]) == b"<":
        return share
    try:
        head, splitter, sealed = base64_bytes(share.decode("ascii")).partition(_SPLITTER)
    except ValueError:
        head = splitter = sealed = b""
    if not keys and not splitter:
        return share
    for key in keys:
        for nonce, ciphertext, associated in _layouts(head, sealed):
            with suppress(ValueError, InvalidTag):
                # The wrapped key ends the head, whether or not a certificate's hash precedes it.
                aes_key = key.decrypt(head[-key.key_size // 8 :], _WRAPPING)
                return AESGCM(aes_key).decrypt(nonce, ciphertext, associated)
    cause = "it is damaged, or meant for another partner" if keys else "there is no --partner-key"
    raise RequestError(Reason.EMPTY_CBEFF, f"the data share cannot be decrypted: {cause}")


def _layouts(head: bytes, sealed: bytes) -> Iterator[tuple[bytes, bytes, bytes | None]]:
    """The nonce, ciphertext and associated data, in each way that MOSIP may have meant."""
    if head.startswith(_VERSION_2):
        yield sealed[:_NONCE_BYTES], sealed[_ASSOCIATED_BYTES:], sealed[:_ASSOCIATED_BYTES]
    else:
        yield from ((sealed[-size:], sealed[:-size], None) for size in _OLDER_NONCE_BYTES)
