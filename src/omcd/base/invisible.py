"""Finds the characters that a reader cannot see, by their Unicode properties.

Emoji and several scripts need some of them. Those pass one at a time, beside what they modify.
"""

import re
from functools import lru_cache
from unicodedata import bidirectional, category, name

# Controls, formats, surrogates, private use, unassigned, and line and paragraph separators.
_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"}
# `unicodedata` lacks Default_Ignorable_Code_Point. These names give its letters and marks.
_BLANK_NAME = re.compile("VARIATION SELECTOR|HANGUL.* FILLER|GRAPHEME JOINER|INHERENT A|N BLANK$")
# The flags of England, Scotland and Wales, which are the only emoji that are spelt with tags.
_FLAGS = [
    "\N{WAVING BLACK FLAG}" + "".join(chr(0xE0000 + ord(each)) for each in f"gb{region}\x7f")
    for region in ("eng", "sct", "wls")
]


def invisible_positions(text: str) -> list[int]:
    if text.isascii() and text.isprintable():
        return []
    for flag in _FLAGS:
        text = text.replace(flag, flag[0] * len(flag))
    padded = f"  {text}  "
    return [
        position
        for position, character in enumerate(text)
        if _is_invisible(character) and not _is_needed(padded[position : position + 5])
    ]


@lru_cache(maxsize=4096)
def _is_invisible(character: str) -> bool:
    is_newer_than_python = category(character) == "Cn" and 0x1F000 <= ord(character) < 0x40000
    is_arabic_number_sign = bidirectional(character) == "AN"
    if is_newer_than_python or is_arabic_number_sign:
        return False
    return category(character) in _CATEGORIES or bool(_BLANK_NAME.search(name(character, "")))


def _is_right_to_left(text: str) -> bool:
    return any(each.isalpha() and bidirectional(each) in ("R", "AL") for each in text)


def _is_needed(around: str) -> bool:
    """Whether the invisible character in the middle of five is part of ordinary writing."""
    before, character, after = around[1], around[2], around[3]
    is_emoji = category(before) in ("So", "Sk", "Cn") or before == "\ufe0f"
    if character == "\N{ZERO WIDTH JOINER}" and is_emoji:
        return category(after) in ("So", "Sm", "Cn")
    if _is_invisible(before):
        return False
    match name(character, "").split():
        case ["ZERO", "WIDTH", "JOINER" | "NON-JOINER"]:  # Indic scripts have them beside a mark.
            marks = (c for c in (before, after) if category(c)[0] == "M" and not _is_invisible(c))
            return _is_right_to_left(around) or any(marks)
        case ["ZERO", "WIDTH", "SPACE"]:  # It parts the words of Thai, Khmer and Burmese.
            return category(before) in ("Lo", "Mn", "Mc") and category(after) == "Lo"
        case ["LEFT-TO-RIGHT" | "RIGHT-TO-LEFT" | "ARABIC", *_, "MARK"]:
            return _is_right_to_left(around)
        case ["VARIATION", "SELECTOR-15" | "SELECTOR-16"]:  # Draw a symbol as text, or as an emoji.
            is_symbol = not before.isascii() and (not before.isalpha() or before == "\u2139")
            return is_symbol or after == "\N{COMBINING ENCLOSING KEYCAP}"
        case ["VARIATION", _]:  # An ideograph has few variants, and 256 would carry any byte.
            return name(before, "").startswith("CJK") and character < "\U000e0120"
        case ["MONGOLIAN", *_]:
            return name(before, "").startswith("MONGOLIAN")
    return False
