"""A session under judgement, and the verdicts that all its rules give alike."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from omcd.config.settings import Settings
from omcd.model.conversation import Conversation, OpenCall, Thread
from omcd.model.events import Reason
from omcd.model.facts import Probe, Record
from omcd.model.memory import Memory
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import BaseCase, ProjectCase
from omcd.rules.panes import pane_command
from omcd.rules.rule import Rule
from omcd.wording import session_title, shell, short, why_command


class SessionCase(BaseCase):
    def __init__(
        self, session: Conversation, settings: Settings, now: datetime, memory: Memory | None = None
    ) -> None:
        super().__init__(settings, now, memory)
        self.session = session
        self.obstacles = session.obstacles
        self.project_path = session.project
        self.title = session_title(session.id, session.name)
        running = [process for process in session.processes if process.probe is Probe.RUNNING]
        # If a session is open twice, the one that needs a person or works speaks for it.
        self.process = max(running, key=lambda p: (p.is_at_prompt, p.may_be_busy), default=None)
        probes = {process.probe for process in session.processes}
        is_unprobed = bool(probes & {Probe.FAILED, Probe.FOREIGN})
        self.is_unknown = not running and (session.hidden or is_unprobed)

    def subject(self, kind: str) -> Subject:
        return Subject.trouble(self.session.id, kind)

    @cached_property
    def may_be_live(self) -> bool:
        """One that the registry does not name shows it only by writing."""
        session = self.session
        if session.processes or session.has_exited or session.last_activity is None:
            return self.process is not None
        return not self.is_over(session.last_activity, self.settings.runaway_window)

    @property
    def brake_command(self) -> str:
        """What would stop the spending, and can be taken back."""
        if self.process is None:
            return why_command(short(self.session.id))
        return shell("omcd", "stop" if self.process.pause else "pause", short(self.session.id))

    def has_lasted(self, kind: str, since: datetime, threshold: timedelta) -> bool:
        """Time in a pause or a suspend does not count, but a suspend ends no incident."""
        hold_until = self.memory.hold_until
        if unpaused := self.memory.reprieves.get(self.subject("pause")):
            since = max(since, unpaused.at)
        if hold_until and self.subject(kind) not in self.memory.reported:
            since = max(since, hold_until - self.settings.wake_hold)
        return self.is_over(since, threshold)

    def asking_thread(self) -> tuple[Thread, OpenCall] | None:
        """A prompt goes up as its call is made, so the newest open call is the one that asks."""
        found = [(thread, call) for thread in self.session.threads for call in thread.calls[::-1]]
        return max(found, key=lambda pair: (not pair[1].delegates, pair[0].at), default=None)

    def reported_in_projects(self, rule: Rule[ProjectCase]) -> Iterator[Verdict]:
        """What a project's rule says of this session. One trouble is reported once."""
        for project in self.session.projects:
            for found in rule.judge(ProjectCase(project, self.settings, self.now)):
                if isinstance(found, Verdict) and self.session.id in found.sessions[:1]:
                    yield found

    @property
    def pane_command(self) -> str:
        return pane_command(self.process) or why_command(short(self.session.id))

    def verdict(
        self, kind: str, reason: Reason, story: str, fields: Record, **more: Any
    ) -> Verdict:
        session = self.session
        about = {
            "session_id": session.id,
            "name": session.name,
            "branch": session.branch,
            "pane": self.process.pane if self.process else None,
        }
        return Verdict(
            reason=reason,
            subject=self.subject(kind),
            message=f"{self.title} {story}",
            path=session.transcript or "",
            fields={**about, **fields},
            target=session.id,
            sessions=(session.id,),
            **{"command": self.pane_command, **more},
        )
