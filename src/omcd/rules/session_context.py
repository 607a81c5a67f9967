"""What the rules for a session are given, and how they build their verdicts."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from omcd.base.wording import shell, short, why_command
from omcd.config.settings import Settings
from omcd.model.events import Reason
from omcd.model.facts import Account, Interface, Liveness, Mode, Phase, Record
from omcd.model.memory import Dismissal, Memory
from omcd.model.subjects import SessionScope, Subject
from omcd.model.verdicts import Verdict
from omcd.rules.context import Context
from omcd.rules.facts import SessionFacts
from omcd.rules.outcome import Outcome, outcome_of
from omcd.rules.panes import pane_command, where
from omcd.rules.phases import HeldCall, Stage, held_call, stage_of
from omcd.transcripts.parts import UNDATED, OpenCall
from omcd.transcripts.thread import Thread

RESUMING = "it comes back idle, and without its command-line flags"
# The clients of Codex's shared server are terminals too.
_ON_A_TERMINAL = (Interface.TERMINAL, Interface.SERVED)
_READY_FOR = timedelta(hours=1)


class SessionContext(Context):
    def __init__(
        self, facts: SessionFacts, settings: Settings, now: datetime, memory: Memory | None = None
    ) -> None:
        super().__init__(settings, now, memory)
        self.facts = facts
        self.session = session = facts.session
        self.sessions = {session.id: session}
        self.scope = SessionScope(session.id)
        self.read_errors = facts.read_errors
        self.project_path = session.project
        self.title = session.title
        self.process = session.process
        # A process always names an account, even one that omcd no longer supervises.
        self.account = session.account or Account((self.process and self.process.account) or "")
        self.liveness = self.liveness_of(session)
        self.is_unknown = self.liveness is Liveness.UNKNOWN

    def subject(self, kind: str) -> Subject:
        return Subject.trouble(self.session.id, kind)

    @cached_property
    def stage(self) -> Stage:
        return stage_of(self, self.session)

    @cached_property
    def held_call(self) -> HeldCall | None:
        return held_call(self, self.session)

    @cached_property
    def is_live(self) -> bool:
        return self.may_be_live(self.session)

    @cached_property
    def modes(self) -> list[Mode]:
        """The session's active modes, and any ownerless ones written while it ran alone."""
        own, process = self.session.id, self.process

        def was_used(mode: Mode) -> bool:
            return bool(process and mode.signs and process.began_before(max(mode.signs).at))

        return [
            mode
            for project in self.facts.projects
            for mode in project.modes
            if mode.owner == own
            or (not mode.owner and was_used(mode) and project.live_sessions == {own})
        ]

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_of(self.session, has_mode=bool(self.modes))

    @property
    def worked(self) -> timedelta:
        """The time from the person's last input to the session's last step."""
        main = self.session.main
        if main and main.attended_at and main.attended_at != UNDATED:
            return main.at - main.attended_at
        return timedelta()

    @property
    def is_turn_dismissed(self) -> bool:
        """Whether a person has dismissed the session, and it has made no step since."""
        main = self.session.main
        return bool(main and Dismissal.of_turn(self.session.id, main.at) in self.memory.dismissals)

    @property
    def has_fresh_reply(self) -> bool:
        """Whether the session is on a terminal, and lately ended a turn that is not dismissed."""
        main, process = self.session.main, self.process
        if not (main and process) or process.interface not in _ON_A_TERMINAL:
            return False
        # A teammate waits for its leader, and a headless run for nobody.
        if main.teammate or main.is_headless or self.is_turn_dismissed:
            return False
        has_ended = main.has_begun and self.stage.phase is Phase.ENDED
        return has_ended and not self.is_over(main.at, _READY_FOR)

    @property
    def where(self) -> str:
        return where(self.process)

    def has_lasted(self, kind: str, since: datetime, threshold: timedelta) -> bool:
        """Whether trouble has outlasted a threshold. An unpause or a wake restarts the count."""
        if unpaused := self.memory.undo_graces.get(self.subject("pause")):
            since = max(since, unpaused.at)
        if self.woke_at and self.subject(kind) not in self.memory.reported:
            since = max(since, self.woke_at)
        return self.is_over(since, threshold)

    def asking_thread(self) -> tuple[Thread, OpenCall] | None:
        """The thread and the call that a prompt is about: a held call, or the newest open one."""
        if self.held_call:
            return self.held_call.thread, self.held_call.call
        found = [(thread, call) for thread in self.session.threads for call in thread.calls]
        return max(found, key=lambda pair: (not pair[1].delegates, pair[0].at), default=None)

    @property
    def resume_command(self) -> str | None:
        session = self.session
        if not (session.transcript and session.folder and self.account.resume):
            return None
        return f"{shell('cd', session.folder)} && {shell(*self.account.resume, session.id)}"

    @property
    def pane_command(self) -> str:
        """The command that takes a person to the session, or else the one that explains it."""
        process, command = self.process, pane_command(self.process, self.account)
        is_tty_unknown = process and process.interface is Interface.TERMINAL and not process.tty
        # Resuming a session that is at work would have two processes work on it.
        if not command and is_tty_unknown and not self.stage.phase.is_at_work:
            command = self.resume_command
        return command or why_command(short(self.session.id))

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
            account=self.account.folder or None,
            program=self.account.program,
            **{"command": self.pane_command, **more},
        )

    def ending(self, kind: str, reason: Reason, story: str, fields: Record, **more: Any) -> Verdict:
        """A verdict on a run that has ended, with what it left and the way back to it."""
        main = self.session.main
        left = f"; {', '.join(words)}" if (words := self.outcome.words) else ""
        usual = {
            "command": self.pane_command if self.process else self.resume_command,
            "occasion": main.last_progress if main else None,
        }
        fields = {**self.outcome.fields, **fields}
        return self.verdict(kind, reason, story + left, fields, **(usual | more))


def who_has(thread: Thread) -> str:
    """The words between a session's title and what one of its threads has done."""
    return f"has an agent, {thread.agent_id}, that has" if thread.agent_id else "has"
