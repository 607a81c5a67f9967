"""The two errors that end a command. Each carries one line that names the cause."""

from collections.abc import Iterable

from omcd.base.wording import listing


class Failure(Exception):
    """omcd tried to do what was asked, and could not."""

    exit_code = 1


class Refusal(Failure):
    """The request was wrong or unsafe, and nothing was changed."""

    exit_code = 2


def explain(error: BaseException) -> str:
    """Describe an error in one line for a user, with no errno and no traceback."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, Failure):
        return str(error)
    return f"{type(error).__name__}: {error}"


def only_one(given: str, names: Iterable[str], if_none: str) -> str:
    """Return the name that equals `given`, or the only one that starts with it. Else refuse."""
    found = sorted({name for name in names if given and name.startswith(given)})
    if len(found) != 1 and given not in found:
        raise Refusal(f"{given} could be any of {listing(found)}" if found else if_none)
    return found[0]
