"""What PostgreSQL stores in place of a password."""

import hashlib
import hmac
import secrets
from base64 import b64encode


def verifier(password: str) -> str:
    """The SCRAM verifier (RFC 5802) of a long random password.

    Such a password needs no stretching, and the usual 4,096 rounds are most of the time that a connection takes.
    """
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(b64encode(part).decode() for part in (salt, stored_key, server_key)))
