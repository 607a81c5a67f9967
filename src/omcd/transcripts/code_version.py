"""A number that changes whenever the code that reads a program's transcripts does.

Each stored thread bears it. After an upgrade that reads transcripts differently, omcd therefore
reads them again, and no thread needs a migration.
"""

import re
from functools import cache
from pathlib import Path
from zlib import crc32

from omcd import PACKAGE

_IMPORT = re.compile(r"^from omcd\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def code_version(module: str) -> int:
    """A digest of one of omcd's modules, and of all that it imports from omcd."""
    return crc32(b"".join(map(_content, sorted(files_behind(module)))))


def files_behind(module: str) -> set[Path]:
    """The source of a module and of all that it imports, each with its TOML file if it has one."""
    found: set[Path] = set()
    waiting = [_file_of(module.removeprefix("omcd."))]
    while waiting:
        path = waiting.pop()
        if path not in found and path.exists():
            found.add(path)
            waiting += [path.with_suffix(".toml"), *_imported_by(path)]
    return found


def _imported_by(path: Path) -> list[Path]:
    """The files that a source's imports may name. `from a import b` names a.py or a/b.py."""
    files = []
    for parent, names in _IMPORT.findall(_content(path).decode()):
        if _file_of(parent).exists():
            files.append(_file_of(parent))
        else:
            files += (_file_of(f"{parent}.{name}") for name in re.findall(r"\w+", names))
    return files


def _file_of(dotted_name: str) -> Path:
    return Path(PACKAGE, dotted_name.replace(".", "/") + ".py")


@cache
def _content(path: Path) -> bytes:
    return path.read_bytes()
