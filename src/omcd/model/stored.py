"""The base of every record that omcd stores."""

import json

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    """Each field has an alias, which is its name on disk, so Python names are free to change."""

    model_config = ConfigDict(
        populate_by_name=True,
        serialize_by_alias=True,
        # A record may hold a prompt, and an error goes to a log.
        hide_input_in_errors=True,
        defer_build=True,
    )

    def to_json(self) -> str:
        # pydantic's own JSON refuses the lone surrogates of a path that is not UTF-8.
        return json.dumps(self.model_dump(), default=lambda moment: moment.isoformat())
