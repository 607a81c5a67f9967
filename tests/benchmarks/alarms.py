"""Whether real sessions raise the alarms for a compaction loop or for a failed headless run."""

from collections import Counter
from datetime import timedelta

from omcd.config.settings import Settings
from omcd.model.facts import LastActive, Probe, Process, ProcessStatus
from omcd.model.memory import Memory
from omcd.programs import source_of
from omcd.rules.decide import decide
from omcd.rules.facts import SessionFacts
from omcd.transcripts.entries import Compaction
from omcd.transcripts.fold import fold
from omcd.transcripts.reader import EntryReader, FileOffset
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread
from tests.benchmarks.corpora import COMMITS, real_sessions
from tests.benchmarks.measuring import show
from tests.support.world import thread_in, write

BUSY = Process(1, "s", Probe.RUNNING, status=ProcessStatus.BUSY)


def _reasons(main, *processes, later=timedelta()):
    session = Session("s", (LastActive(main.at, "transcript"),), processes, main=main)
    decided = decide(SessionFacts(session), Memory(), Settings(), main.at + later)
    return [verdict.reason.value for verdict in decided.decision.verdicts]


def _replay(path, counts):
    thread = Thread()
    for entry in EntryReader(source_of(str(path)), "", str(path), FileOffset()):
        thread = fold(thread, entry)
        if isinstance(entry, Compaction):
            counts["compactions"] += 1
            counts["compacting"] += "compacting" in _reasons(thread, BUSY)
            longest = max(counts["most compactions in a run"], len(thread.run.compactions))
            counts["most compactions in a run"] = longest
    if thread.is_headless and not source_of(str(path)).owner(str(path), thread).agent:
        counts["headless runs"] += 1
        reasons = _reasons(thread_in(path), later=timedelta(hours=1))
        counts.update(reason for reason in reasons if reason in ("check", "nothing_done"))


def alarms(home):
    for name in COMMITS:
        counts = Counter(dict.fromkeys(("compacting", "check", "nothing_done"), 0))
        for session, content in real_sessions(home, name).items():
            lead = "rollout-" if b"session_meta" in content[:200] else ""
            _replay(write(home / "sessions" / f"{lead}{session}.jsonl", content), counts)
        for what, number in counts.items():
            show(f"{name}: {what}", number)
