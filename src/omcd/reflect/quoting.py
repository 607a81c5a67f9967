"""How reflect writes text from a session into a quote, a title, a rule or a list."""

import os
import re

from omcd.base.wording import clip, one_line

_QUOTE_LENGTH = 300
_HOME = re.compile(r"/(?:Users|home)/[^/]+")


def with_tilde(text: str, session_folder: str = "") -> str:
    """Write the home folder as `~`. A session from another machine shows its own by its folder."""
    if "/" not in text:
        return text
    for home in (os.path.expanduser("~"), *_HOME.findall(session_folder)[:1]):
        if home != "/" and home in text:
            text = re.sub(rf"(?<![\w./~-]){re.escape(home)}(?![\w-]|\.\w)", "~", text)
    return text


def quote_of(text: str, call: str = "", session_folder: str = "") -> str:
    """A sentence, or a call and its error. A long call is cut, so that the error has room."""
    text = one_line(with_tilde(text, session_folder))
    if call:
        text = f"{clip(one_line(with_tilde(call, session_folder)), _QUOTE_LENGTH // 2)} -> {text}"
    return clip(text, _QUOTE_LENGTH)


def line_at(text: str, position: int) -> str:
    return text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0]
