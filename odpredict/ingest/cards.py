"""Card numbers as keyed hashes."""

import hashlib
import hmac
import os

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from odpredict.errors import SettingsError
from odpredict.output import create_secret
from odpredict.site import Site
from odpredict.store.database import Connection, lock
from odpredict.store.records import ledger

KEY_VARIABLE = "ODPREDICT_CARD_KEY"
KEY_FILE = "card-key"
IF_LOST = " If it is lost, run `odpredict forget-card-key`."
BLOCK = 16
LONGEST = 255
# For each length up to a block, the bytes that belong to the text.
_KEPT = (0xFF * (np.arange(BLOCK) < np.arange(BLOCK + 1)[:, None])).astype(np.uint8).view(np.uint64)


def card_key(site: Site, connection: Connection) -> bytes:
    """The site's key, which must be the one that made the stored hashes."""
    fingerprint = ledger.key_fingerprint(connection)
    if fingerprint is None:
        lock(connection, "card key")
        fingerprint = ledger.key_fingerprint(connection)
    path = site.state_folder / KEY_FILE
    if fingerprint is None and not _secret(site) and site.state_folder.is_dir():
        create_secret(path)
    if not (secret := _secret(site)):
        raise SettingsError(
            f"There is no card key. Set {KEY_VARIABLE}, or put back {path}.{IF_LOST * bool(fingerprint)}"
        )
    key, mark = _key_and_fingerprint(secret)
    if fingerprint is None:
        ledger.set_key_fingerprint(connection, mark)
    elif fingerprint != mark:
        raise SettingsError(
            "The card key has changed, so new taps could not be paired with the stored ones. "
            f"Put back the earlier {KEY_VARIABLE} or {path}.{IF_LOST}"
        )
    return key


def has_the_stored_key(site: Site, connection: Connection) -> bool:
    """True also where no hashes are stored."""
    fingerprint = ledger.key_fingerprint(connection)
    return fingerprint is None or fingerprint == _key_and_fingerprint(_secret(site))[1]


def _secret(site: Site) -> str:
    path = site.state_folder / KEY_FILE
    return os.environ.get(KEY_VARIABLE, "").strip() or (path.read_text().strip() if path.exists() else "")


def _key_and_fingerprint(secret: str) -> tuple[bytes, str]:
    key = hashlib.scrypt(secret.encode(), salt=b"odpredict cards", n=2**12, r=8, p=1, dklen=32)
    return hmac.digest(key, b"cards", "sha256"), hmac.digest(key, b"fingerprint", "sha256").hex()


def keyed_hash(texts: pa.Array, key: bytes) -> np.ndarray:
    """64 bits of each text's AES CBC-MAC, a whole column at a time.

    The first byte of each message is its length. No message is then a prefix of another, which is what makes CBC-MAC
    a pseudorandom function. A text is cut off at LONGEST bytes.
    """
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, 4 * texts.offset)
    data = b"".join((b"\0", data_buffer or b"", bytes(BLOCK)))
    windows = np.ndarray(len(data) - BLOCK + 1, f"V{BLOCK}", data, strides=(1,))
    lengths = np.minimum(np.diff(offsets), LONGEST)
    encrypt = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update

    def block(rows: slice | np.ndarray, done: int) -> np.ndarray:
        words = windows[offsets[:-1][rows] + done].view(np.uint64).reshape(-1, 2)
        return words & _KEPT.take(np.minimum(lengths[rows] + 1 - done, BLOCK), axis=0)

    first = block(slice(None), 0)
    first.view(np.uint8)[:, 0] = lengths
    state = np.frombuffer(encrypt(first.view(np.uint8).ravel().data), np.uint64).reshape(-1, 2).copy()
    for done in range(BLOCK, int(lengths.max(initial=0)) + 1, BLOCK):
        rows = np.flatnonzero(lengths >= done)
        chained = state[rows] ^ block(rows, done)
        state[rows] = np.frombuffer(encrypt(chained.tobytes()), np.uint64).reshape(-1, 2)
    return state[:, 0]
