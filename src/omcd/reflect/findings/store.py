"""The reflect store's files. What omcd cannot read, or does not know, is kept as it was."""

import codecs
import json
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from omcd.base.errors import Refusal, only_one
from omcd.host.reading import Unreadable, decode, parse_object, read_bytes, read_object
from omcd.host.values import as_int
from omcd.host.writing import write_atomically
from omcd.reflect.findings.finding import FINDING_FORMAT, Finding, without_secrets

STORE_FORMAT = 1
FINDINGS_FILE = "findings.jsonl"
STATE_FILE = "state.json"
LOG_FILE = "reflect.log"
REPORT_FILE = "report.md"
_MAX_FINDINGS_BYTES = 128 << 20
_MAX_STATE_BYTES = 8 << 20


def _check_format(path: Path, record: dict[str, Any], known: int) -> None:
    if (found := as_int(record.get("format")) or known) > known:
        raise Refusal(f"{path} has format {found}, from a newer omcd; this one reads {known}")


def _checksum(record: Mapping[str, Any]) -> int:
    """Stored as `redacted`. A record that still has its checksum needs no redacting again."""
    return zlib.crc32(json.dumps(record).encode())


class Findings:
    """findings.jsonl, read whole."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FINDINGS_FILE
        # Each line by its finding's id, or by its number if it is blank or damaged.
        self._lines: dict[str | int, bytes] = {}
        self._by_id: dict[str, Finding] = {}
        self._is_changed = False
        self.damage: list[str] = []
        with suppress(FileNotFoundError):
            self._read()

    def _read(self) -> None:
        content = read_bytes(str(self._path), _MAX_FINDINGS_BYTES, follow=True)
        lines = content.removeprefix(codecs.BOM_UTF8).split(b"\n")
        if not lines[-1]:
            lines.pop()
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    self._index(line)
                    continue
            except (ValueError, Unreadable) as error:
                cause = f"it {error.detail}" if isinstance(error, Unreadable) else error
                self.damage.append(f"{self._path} line {number} is damaged, and kept: {cause}")
            self._lines[number] = line
        if not self._by_id:
            decode(str(self._path), content)  # Raises a clearer error if the encoding is wrong.

    def _index(self, line: bytes) -> None:
        record = parse_object(str(self._path), line.decode("utf-8-sig"))
        _check_format(self._path, record, FINDING_FORMAT)
        is_redacted = record.pop("redacted", None) == _checksum(record)
        finding = Finding.parse(record)
        if finding.id in self._by_id:
            raise ValueError(f"an earlier line has the id {finding.id}")
        if is_redacted:
            self._lines[finding.id] = line
            self._by_id[finding.id] = finding
        else:
            self.put(without_secrets(finding))

    def __iter__(self) -> Iterator[Finding]:
        """Yield the findings, oldest first."""
        return iter(self._by_id.values())

    def find(self, prefix: str) -> Finding:
        unknown = f"no finding has the id {prefix}; see omcd reflect list --all"
        return self._by_id[only_one(prefix, self._by_id, unknown)]

    def new_id(self) -> str:
        while (finding_id := secrets.token_hex(4)) in self._by_id:
            pass
        return finding_id

    def put(self, finding: Finding) -> None:
        record = {**finding.record, "redacted": _checksum(finding.record)}
        text = json.dumps(record, ensure_ascii=False)
        # `backslashreplace` writes a lone surrogate as the JSON escape that it was read from.
        self._lines[finding.id] = text.encode(errors="backslashreplace")
        self._by_id[finding.id] = finding
        self._is_changed = True

    def drop(self, finding: Finding) -> None:
        del self._by_id[finding.id]
        del self._lines[finding.id]
        self._is_changed = True

    def save(self) -> None:
        if self._is_changed:
            write_file(self._path, b"".join(line + b"\n" for line in self._lines.values()))
            self._is_changed = False


def write_file(path: Path, content: bytes) -> None:
    write_atomically(os.path.realpath(path), content)


def read_state(folder: Path) -> dict[str, Any]:
    path = folder / STATE_FILE
    try:
        state = read_object(str(path), _MAX_STATE_BYTES, follow=True)
    except FileNotFoundError:
        return {}
    except Unreadable as problem:
        advice = "repair it, or delete it to lose only the last error rate"
        raise Refusal(f"{problem}; {advice}") from None
    _check_format(path, state, STORE_FORMAT)
    return state


def update_state(folder: Path, **fields: object) -> None:
    """Set these fields, or drop those that are None."""
    state = {**read_state(folder), "format": STORE_FORMAT, **fields}
    kept = {key: value for key, value in state.items() if value is not None or key not in fields}
    write_file(folder / STATE_FILE, json.dumps(kept, indent=2).encode() + b"\n")


def log_once(folder: Path, line: str) -> None:
    """Add a line to reflect.log, unless the command that was interrupted had added it already."""
    path, wanted, content = folder / LOG_FILE, f"{line}\n".encode(), b""
    with suppress(FileNotFoundError):
        content = read_bytes(str(path), _MAX_FINDINGS_BYTES, follow=True)
    if not content.endswith(wanted):
        separator = b"\n" if content and not content.endswith(b"\n") else b""
        write_file(path, content + separator + wanted)


def newest_by_pattern(findings: Iterable[Finding]) -> dict[str, Finding]:
    """The latest finding of each pattern. A regression wins, even if someone sorted the file."""
    ordered = list(findings)
    superseded = {finding.regression_of for finding in ordered}
    ordered.sort(key=lambda finding: finding.id not in superseded)
    return {finding.pattern: finding for finding in ordered}
