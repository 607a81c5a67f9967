"""The change that puts a message in a session's inbox. It cannot be undone, or be made twice."""

from collections.abc import Sequence

from msgspec.structs import replace

from omcd.act.change import Kind, Plan
from omcd.claude.inbox import send
from omcd.model.events import TellFailed
from omcd.model.subjects import Location
from omcd.model.verdicts import Tell, Urgency, Verdict
from omcd.store.journal import Action
from omcd.transcripts.parts import digest


class Telling(Kind):
    name = "tell"
    failure = TellFailed.UNREACHABLE
    failure_urgency = Urgency.QUIET  # The trouble that prompted the message is notified instead.

    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        verdict, change = batch[0], batch[0].change
        assert isinstance(change, Tell)
        subjects = [change.trouble] if change.trouble else []
        action = self.new_action(location, verdict, subjects, digest=digest(change.text))
        return Plan([action], lambda: send(change.process, change.text))

    def what_happened(self, action: Action) -> Action:
        """Count the message as sent, since nothing on omcd's side shows whether it went."""
        message = f"{action.event['message']}, unless omcd was killed just before that"
        return replace(action, event=action.event | {"message": message})
