"""Hashes that show whether a private value has changed, but do not help to guess it.

A plain hash of a PIN or of a machine's name can be reversed by brute force. These hashes have a
key, which stays in the cache, so two can be compared only if they come from the same cache.
"""

import hashlib
import hmac
import os
import secrets

from ctexp.harness import cache
from ctexp.harness.files import write_atomically


def _key() -> bytes:
    file = cache.folder() / "recipes" / "key"
    with cache.exclusive(file.with_suffix(".lock")):
        if not file.exists():
            write_atomically(file, secrets.token_bytes(32))
        return file.read_bytes()


def keyed(digest: str) -> str:
    """Turns a plain digest, as earlier releases stored it, into `KEY:HASH`.

    KEY identifies the key without revealing it. A digest that has this form already is returned as
    it is.
    """
    if ":" in digest:
        return digest
    key = _key()
    return ":".join(hmac.digest(key, text.encode(), "sha256").hex()[:8] for text in ("", digest))


def digest_of(value: str) -> str:
    return keyed(hashlib.sha256(os.fsencode(value)).hexdigest()[:8])


def are_known_to_differ(one: str, other: str) -> bool:
    if one == other:
        return False
    one, other = keyed(one), keyed(other)
    return one != other and one.partition(":")[0] == other.partition(":")[0]
