"""Facts for the rules, with every time given in minutes before NOW."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from omcd.claude.accounts import account_in
from omcd.claude.naming import TOOL_KINDS
from omcd.claude.registry import interface_from, status_from
from omcd.config.settings import Settings
from omcd.model.facts import Agent, LastActive, Mode, Probe, Process
from omcd.model.memory import Memory
from omcd.model.subjects import Location
from omcd.rules.decide import decide
from omcd.rules.facts import Project, SessionFacts
from omcd.store.audit import event_of
from omcd.transcripts.entries import ToolKind
from omcd.transcripts.parts import OpenCall
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread
from omcd.transcripts.turn import ENDED, Ended, InCalls
from tests.support.catalogue import assert_in_catalogue

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
JUST = 1 / 60_000  # A millisecond.


def at(minutes):
    return NOW - timedelta(minutes=minutes)


def signs(minutes):
    return () if minutes is None else (LastActive(at(minutes), "test"),)


def translated(fields):
    """The tables give a process in the words of Claude Code's registry."""
    fields = dict(fields)
    interface = interface_from(fields.pop("kind", None), fields.pop("entrypoint", None))
    status = status_from(fields["status"], fields.get("waiting_for"))
    return fields | {"status": status, "status_text": fields["status"], "interface": interface}


def session(kind, silent=30, name="s", started=9999, ended=None, **process):
    probe = {"alive": Probe.RUNNING, "dead": Probe.GONE, "foreign": Probe.FOREIGN}.get(kind)
    probe = Probe.FAILED if kind == "unprobed" else probe
    process = {"status": "busy", "started_at": None if started is None else at(started)} | process
    processes = (Process(1, name, probe, **translated(process)),) if probe else ()
    ended = silent if kind == "ended" and ended is None else ended
    ended_at = None if ended is None else at(ended)
    return Session(name, signs(silent), processes, ended_at=ended_at, hidden=kind == "hidden")


def agent(silent, possible_sessions=("s",), **fields):
    return Agent("a1", "executor", "/p/tracking", signs(silent), possible_sessions, **fields)


def mode(silent, name="ralph", owner="s", **fields):
    return Mode(name, f"/p/{owner}/{name}", owner, signs(silent), **fields)


def project(*sessions, **facts):
    processes = tuple(process for each in sessions for process in each.processes)
    around = {
        "possible_processes": tuple(
            process for process in processes if process.probe is Probe.RUNNING
        ),
        "unknown_processes": facts.get("unknown_processes", ()),
    }
    hidden = facts.get("hidden", False)
    joined = {s.id: s._replace(hidden=s.hidden or hidden, **around) for s in sessions}
    return Project(Location("/p", "/p/.omc"), joined, processes, **facts)


def decision(facts, memory=None, **settings):
    decided = decide(facts, memory or Memory(), Settings.model_validate(settings), NOW).decision
    for failure in decided.failures:
        raise failure.error
    for verdict in decided.verdicts:
        assert verdict.reason.event().needs_person or not verdict.urgency.needs_person
        # A verdict with a change says what omcd will do, in place of advice.
        if verdict.urgency.needs_person and not verdict.change:
            assert verdict.advice, f"{verdict.event} {verdict.reason} gives no advice"
        assert_in_catalogue(event_of(verdict, None, dry_run=True))
    return decided


def verdicts(facts, memory=None, **settings):
    return [f"{v.event} {v.reason}" for v in decision(facts, memory, **settings).verdicts]


def process(status="busy", probe=Probe.RUNNING, since=None, started=9999, pid=1, **fields):
    times = {"started_at": at(started), "status_since": None if since is None else at(since)}
    return Process(
        pid,
        fields.pop("session_id", "s"),
        probe,
        **times,
        **translated(fields | {"status": status}),
    )


def thread(silent, *tools, **fields):
    calls = tuple(
        OpenCall(tool, TOOL_KINDS.get(tool, ToolKind.OTHER), at=at(silent)) for tool in tools
    )
    turn = InCalls(calls) if calls else ENDED
    return Thread(at(silent), **{"turn": turn, "written_at": at(silent)} | fields)


def conversation(*processes, main=None, **fields):
    """Each field goes to the main thread, the session or its facts, whichever has it."""
    of_main = {"has_exited": fields.pop("has_exited")} if "has_exited" in fields else {}
    of_main |= {"turn": Ended(fields.pop("ended_by"))} if "ended_by" in fields else {}
    own = {name: fields.pop(name) for name in Session._fields if name in fields}
    if main:
        known = {
            "account": account_in(""),
            "folder": "/p",
            "transcript": "/t",
            "signs": (LastActive(main.at, "test"),),
        }
        own = known | own | {"main": replace(main, **of_main)}
    return SessionFacts(Session(own.pop("id", "s"), processes=processes, **own), **fields)
