"""The base of every record that omcd stores."""

import json
from datetime import datetime
from typing import Annotated, Self

from msgspec import Meta, Struct, convert, to_builtins

AwareTime = Annotated[datetime, Meta(tz=True)]


def as_builtin(value: str | datetime) -> str:
    """Write a subclass of str or datetime, which msgspec does not by itself."""
    return value.isoformat() if isinstance(value, datetime) else str(value)


class Stored(Struct):
    """A stored record. To rename a field, keep its name on disk with `field(name=...)`."""

    @classmethod
    def load(cls, value: object) -> Self:
        """Read one from JSON's types. A ValueError names the field, never its value."""
        return convert(value, cls)

    def to_json(self, *but_for: str) -> str:
        # msgspec's own JSON refuses the lone surrogates of a path that is not UTF-8.
        fields = to_builtins(self, enc_hook=as_builtin)
        return json.dumps({name: value for name, value in fields.items() if name not in but_for})
