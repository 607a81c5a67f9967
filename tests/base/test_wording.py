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


def tags(text):
    return "".join(chr(0xE0000 + ord(each)) for each in text)


@pytest.mark.parametrize(
    "text",
    [
        "👩🏽\u200d💻 🏳\ufe0f\u200d🌈 ❤\ufe0f\u200d🔥 🙂\u200d↔\ufe0f",
        "1\ufe0f\u20e3 ℹ\ufe0f 🇩🇪 \U0001fae9",
        "🏴" + tags("gbsct\x7f"),
        "می\u200cخواهم ۲\u200cتا \u0600۱۲",
        "שלום\u200f (C)",
        "क्\u200dष क्\u200cष র\u200d্যাব ශ්\u200dරී അവന്\u200d",
        "ภาษา\u200bไทย",
        "葛\U000e0100城 ᠭ\u180bᠠ",
        "cafe\u0301\u00a0!",
    ],
    ids=ascii,
)
def test_ordinary_writing_keeps_its_joiners_and_selectors(text):
    assert printable(text) == text


@pytest.mark.parametrize(
    "hidden",
    [
        tags("hi"),
        *"\u200b\u200c\u200d\u200e\u2060\u2062\ufeff\u00ad\u034f\u3164\u115f\u17b4\u2800\u180e",
        *"\ufe0f\ufe01\U000e0101\ue000\u2065\U000e0fff\U0001d173\ufff9",
    ],
    ids=ascii,
)
def test_an_invisible_character_is_spelled_out(hidden):
    assert printable(f"a{hidden}b") == f"a{ascii(hidden)[1:-1]}b"


@pytest.mark.parametrize(
    "text",
    ["🏴" + tags("obey\x7f"), "😀\U000e0158", "😀\ufe0f\ufe0f", "می\u200c\u200dخ", "葛\U000e0158"],
    ids=ascii,
)
def test_ordinary_writing_is_no_cover_for_a_hidden_text(text):
    assert printable(text) != text
