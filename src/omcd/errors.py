"""The two ways in which a command ends badly. Each carries one line that names the cause."""


class Failure(Exception):
    """omcd tried and could not."""

    exit_code = 1


class Refusal(Failure):
    """The request was wrong or unsafe, and nothing was changed."""

    exit_code = 2


def explain(error: BaseException) -> str:
    """Say what went wrong, without Python's decorations."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, Failure):
        return str(error)
    return f"{type(error).__name__}: {error}"
