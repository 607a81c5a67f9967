"""Sessions that are back, and would go on without the mode that omcd expired meanwhile."""

from collections.abc import Iterator

from omcd.base.wording import undo_command
from omcd.model.events import ModeLapsed
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import SessionCase


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    process = case.process
    for expiry in case.facts.expiries:
        kind = f"lapsed {expiry.action_id}"
        if case.is_unknown:
            yield cannot_tell(case.subject(kind))
        # Whoever has worked a whole day without it does not miss it.
        elif process and not case.is_over(
            max(expiry.at, process.started_at or expiry.at), case.settings.session_memory
        ):
            yield case.verdict(
                kind,
                ModeLapsed.RESUMED,
                f"is back, but omcd expired its {expiry.mode} while it was down",
                {"mode": expiry.mode},
                advice="undo that to switch it on again",
                command=undo_command(expiry.action_id),
            )


RULE = Rule("lapsed_modes", (ModeLapsed,), _judge)
