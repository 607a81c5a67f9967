import subprocess
from datetime import timedelta

import pytest

from omcd.base.wording import printable, shell, span


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-1, "0s"), (59, "59s"), (600, "10m 0s"), (5400, "1h 30m"), (90_000, "1d 1h")],
)
def test_spans(seconds, text):
    assert span(timedelta(seconds=seconds)) == text


def test_what_a_terminal_would_obey_is_spelled_out():
    assert printable("ž\x1b[2J\n\x9b\u202e") == r"ž\x1b[2J\n\x9b\u202e"


@pytest.mark.parametrize("word", ["a b", "it's", "$(touch x)", "ž\x1b[2J'1\\\n", "", "`x` %s &"])
def test_a_suggested_command_is_safe_to_print_and_to_paste(word):
    command = shell("printf", "%s", word)
    assert printable(command) == command
    assert subprocess.check_output(["bash", "-c", command]).decode() == word
