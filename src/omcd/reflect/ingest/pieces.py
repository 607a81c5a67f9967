"""A piece of the material that a model reads: a typed sentence, or a failed call.

Pieces that are alike have one id, in every session and on every night.
"""

import base64
import hashlib
import re

from omcd.model.stored import Stored

SAID, FAILED = "s", "f"  # How the ids of each begin.
_ID_BYTES = 5


class Piece(Stored, omit_defaults=True):
    """A sentence, or a failed call if `tool` is set. All of its texts are redacted."""

    id: str
    text: str
    tool: str = ""
    command: str = ""
    next: str = ""
    source: str = ""
    is_inner: bool = False  # It came from the middle of a long prompt, and so may be pasted.


def id_of(kind: str, likeness: str) -> str:
    """An id that overlooks case, spaces and punctuation."""
    words = " ".join(re.findall(r"\w+", likeness.casefold()))
    digest = hashlib.blake2b(words.encode(errors="replace"), digest_size=_ID_BYTES).digest()
    return kind + base64.b32encode(digest).decode().lower()
