"""What a live session is doing, in plain words. They may quote a command, so no log gets them."""

from collections.abc import Iterable

from omcd.model.facts import Process
from omcd.rules.session.hangs import waits_of
from omcd.rules.session_case import SessionCase
from omcd.sessions.claude.quotes import read_quote
from omcd.wording import clock_time, count, listing, span


def activity_of(case: SessionCase) -> str | None:
    process, main = case.process, case.session.main
    if process is None:
        return None
    if process.pause:
        return f"paused for {span(case.now - process.pause.at)}"
    if process.is_at_prompt:
        thread, call = case.asking_thread() or (None, None)
        if thread and call and call.tool == "Bash" and (command := read_quote(thread.quote(call))):
            return f"waiting for permission to run {command}"
        return f"waiting for you{f' at {call.tool}' if call else ''}"
    if main and main.halt and process.status != "busy":
        if resets_at := main.halt.resets_at:
            return f"usage limit until {clock_time(resets_at, case.now)}"
        return f"stopped by an API error {span(case.now - main.at)} ago"
    if process.status == "waiting":
        return "showing a menu"
    return _at_work(case, process) if process.may_be_busy else _at_rest(case, process)


def _at_rest(case: SessionCase, process: Process) -> str:
    since = process.status_since or case.session.last_activity
    idle = f"idle for {span(case.now - since)}" if since else "idle"
    return f"{idle}, with commands in the background" if process.status == "shell" else idle


def _at_work(case: SessionCase, process: Process) -> str:
    working = sum(thread.is_unfinished for thread in case.session.agents)
    doings = [f"{count(working, 'agent')} at work"] if working else []
    for since, thread, call in waits_of(case.session, process):
        if thread.agent_id is None:
            doing = f"in {call.tool}" if call else "waiting for the model"
            doings.insert(0, f"{doing} for {span(case.now - since)}")
    return ", ".join(doings) or process.status or "running"


def stranger_note(strangers: Iterable[Process]) -> str:
    pids = listing([str(pid) for pid in sorted({process.pid for process in strangers})])
    return (
        f"a Claude Code of no known account (pid {pids}) works in its project;"
        " to have it supervised, add its config folder to claude_folders in the settings"
    )
