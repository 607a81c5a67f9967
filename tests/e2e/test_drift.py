"""The pinned programs write nothing that the stored recordings lack.

After raising a version in peers/package.json, a failure here lists what is new. Teach omcd what it
needs of that, and then run tests/record.
"""

from functools import cache

import pytest

from tests.e2e.programs import require_peers
from tests.e2e.recorder import record
from tests.e2e.situations import SITUATIONS
from tests.support.recordings import RECORDINGS, files_of, names


def _keys(value, path):
    """The path to each key. An object's `type` is part of it, so a new kind of record shows too."""
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, path)
    elif isinstance(value, dict):
        kinds = [value[key] for key in ("type", "subtype") if isinstance(value.get(key), str)]
        path += f"[{'/'.join(kinds)}]" if kinds else ""
        for key, inner in value.items():
            yield f"{path}.{key}"
            # A blob is a piece of a request to the model. Which pieces get one is down to timing.
            if kinds != ["api-request-blob"]:
                yield from _keys(inner, f"{path}.{key}")


def keys_of(recording):
    files = files_of(recording).items()
    return {key for name, records in files for key in _keys(records, name.partition("/")[0])}


@cache
def stored_keys():
    return set().union(*(keys_of(RECORDINGS / name) for name in names()))


def test_every_situation_has_a_recording():
    assert sorted(SITUATIONS) == names()


@pytest.mark.parametrize("name", SITUATIONS)
def test_a_fresh_recording_has_no_new_kind_of_record_and_no_new_key(name, tmp_path):
    require_peers()
    fresh = keys_of(record(name, tmp_path))
    assert fresh, "the program wrote nothing"
    assert sorted(fresh - stored_keys()) == []
