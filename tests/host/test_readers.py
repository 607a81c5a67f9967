import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct

from omcd.base.paths import matches_any
from omcd.host import jsonl
from omcd.host.jsonl import UNTYPED, RecordReader
from omcd.host.reading import FileCache, Unreadable
from omcd.host.values import as_time
from tests.support.world import ago, write

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-01T12:00:00.000Z",
        "2026-03-01t12:00:00z",
        "2026-03-01T17:45:00+05:45",
        "2026-03-01 21:00:00",
        1772366400,
        1772366400_000,
        "1772366400000",
        1772366400.0,
    ],
)
def test_every_spelling_of_a_time(value, time_zone):
    time_zone("Asia/Tokyo")
    assert as_time(value) == NOON


@pytest.mark.parametrize(
    "value", [None, True, 0, "", "nan", "soon", 1e300, 10**400, [], "0001-01-01"]
)
def test_an_unusable_time_is_none(value):
    assert as_time(value) is None


def test_lines_as_they_really_come(home):
    lines = b'\xef\xbb\xbf{"n":1}\r\n\n{"n":2}{"n":3}\nbroken\n[]\n{"n":4,"s":"\\ud83d"}\n{"n":5,'
    reader = RecordReader(str(write(home / "f", lines)), UNTYPED)
    assert [record and record["n"] for record, _ in reader] == [1, 2, 3, None, None, 4]
    assert lines[reader.offset :] == b'{"n":5,'


def test_a_line_past_the_limit_is_damaged_and_the_next_is_read(home):
    long = json.dumps({"s": "x" * jsonl.MAX_MESSAGE_BYTES}) + "\n"
    path = write(home / "f", long + '{"n":1}\n')
    assert list(RecordReader(str(path), UNTYPED)) == [(None, 0), ({"n": 1}, len(long))]


class Inner(Struct):
    n: int = 0
    s: str = ""


class Outer(Struct):
    items: list[Inner] = []
    flag: bool = False


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b'{"items":[{"n":"7","s":{}}],"flag":true}', [Outer([Inner(7)], True)]),
        (b'{"items":[null,{"n":[],"s":"a"}],"flag":null}', [Outer([Inner(0, "a")])]),
        (b'{"items":[{"s":"cut \\ud83d"}]}', [Outer([Inner(0, "cut ?")])]),
        (b'"not a record"', None),
    ],
)
def test_a_field_of_an_unexpected_type_costs_that_field(line, expected):
    assert jsonl.Shape(Outer).records(line) == expected


@given(st.binary() | st.text('{}[]":,\\u\n 1e-').map(str.encode))
def test_no_bytes_crash_a_line_reader(home, content):
    path = str(write(home / "f", content))
    with suppress(Unreadable):
        assert all(isinstance(record, dict | None) for record, _ in RecordReader(path, UNTYPED))


def test_an_unchanged_file_is_not_read_again_but_a_fresh_or_changed_one_is(home):
    path, cache, reads = write(home / "f", "1"), FileCache(), []

    def read(name):
        reads.append(name)

    def reads_after_loading():
        cache.load(str(path), path.stat(), read)
        return len(reads)

    with freeze_time(datetime.fromtimestamp(path.stat().st_ctime, UTC)):
        assert (reads_after_loading(), reads_after_loading()) == (1, 2)
    with freeze_time(ago(-1)):
        assert (reads_after_loading(), reads_after_loading()) == (3, 3)
        write(path, "2", minutes=5)
        assert reads_after_loading() == 4
        cache.forget_unused()
        cache.forget_unused()
        assert reads_after_loading() == 5


@pytest.mark.parametrize(
    ("path", "pattern", "expected"),
    [
        ("a/b/C.md", "**/C.md", True),
        ("C.md", "**/C.md", True),
        ("a/b.md", "*.md", False),
        ("aXmd", "a.md", False),
    ],
)
def test_globs(path, pattern, expected):
    assert matches_any(path, [pattern]) is expected


@pytest.mark.parametrize(("size", "reads"), [(100, 2), (10_000, 1)])
def test_a_full_cache_takes_only_large_files_and_keeps_what_it_has(home, size, reads):
    cache, seen = FileCache(), []
    first, last = write(home / "first", "1"), write(home / "last", "1" * size)
    with freeze_time(ago(-1)):
        for _ in range(2):
            cache.load(str(first), first.stat(), seen.append)
            for number in range(3000):
                cache.load(f"other {number}", first.stat(), len)
            cache.load(str(last), last.stat(), seen.append)
            cache.forget_unused()
    assert seen == [str(first), *[str(last)] * reads]


def test_two_readers_of_one_file_each_get_their_own_result(home):
    path, cache = write(home / "f", "1"), FileCache()
    with freeze_time(ago(-1)):
        results = [cache.load(str(path), path.stat(), _interpret, how) for how in (int, list, int)]
    assert results == [7, ["7"], 7]


def _interpret(_path, how):
    return how("7")
