"""The base class of the objects that omcd stores as JSON."""

import json
from datetime import datetime
from typing import Annotated, Self

from msgspec import Meta, Struct, convert, to_builtins

AwareTime = Annotated[datetime, Meta(tz=True)]


def as_builtin(value: str | datetime) -> str:
    """Encode a subclass of str or datetime, which msgspec refuses to do by itself."""
    return value.isoformat() if isinstance(value, datetime) else str(value)


class Stored(Struct):
    """A stored object. To rename a field, keep its name on disk with `field(name=...)`."""

    @classmethod
    def load(cls, value: object) -> Self:
        """Build an instance from parsed JSON. A ValueError names the bad field, never its value."""
        return convert(value, cls)

    def to_json(self, *but_for: str) -> str:
        # msgspec's own JSON refuses the lone surrogates of a path that is not UTF-8.
        fields = to_builtins(self, enc_hook=as_builtin)
        return json.dumps({name: value for name, value in fields.items() if name not in but_for})
