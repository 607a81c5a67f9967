"""Whether a prompt says what the work is, or only tells the agent to get on with it."""

import re

from omcd.transcripts.entries import Injected, Prompt, SlashCommand
from omcd.transcripts.parts import UNDATED, Mark

_BARE_SLASH_COMMAND = re.compile(r"/[\w:.-]+")
# One digit is no word, as in "option 2". A longer number may be a ticket's, as in "do 412".
_WORD = re.compile(r"[^\W\d]+(?:['\u2019]\w+)?|\d\d+")
# A prompt that has no word but these answers the agent, as in "yes please" or "go with option 2".
_GO_AHEAD_WORDS = frozenset(
    """
    y yes yeah yea yep yup k ok okay sure alright right fine good great perfect cool nice lgtm
    agreed approve approved confirm confirmed correct exactly n no nope
    please pls thanks thank you sorry hi hello done sounds looks
    go ahead on for with do proceed continue carry keep going resume retry try again
    let's let\u2019s lets it that that's that\u2019s this them those so now then and the all both
    option a b c first second next plan implement to me works makes sense sgtm
    from where left off
    """.split()  # noqa: SIM905
)
# The word "one" answers the agent only where it picks a choice, as in "the first one".
_ONE_OF_SEVERAL = re.compile(r"(?:first|second|next|that|this) one\b")
_LONGEST_GO_AHEAD = 80  # Characters.


class PromptMark(Mark, frozen=True):
    names_task: bool  # False for a go-ahead, and for a slash command with no arguments.

    @classmethod
    def of(cls, entry: Prompt | SlashCommand | Injected) -> "PromptMark":
        return cls(entry.at or UNDATED, entry.offset, names_task(entry.text))


def names_task(prompt: str) -> bool:
    """Whether a prompt is more than a go-ahead, or a slash command with no arguments."""
    if len(prompt) > _LONGEST_GO_AHEAD:
        return True
    words = _WORD.findall(_ONE_OF_SEVERAL.sub("", prompt.lower()))
    is_go_ahead = _GO_AHEAD_WORDS.issuperset(words)
    return not (is_go_ahead or _BARE_SLASH_COMMAND.fullmatch(prompt))
