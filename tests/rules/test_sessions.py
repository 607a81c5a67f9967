"""The rules for one session, as tables. Times are minutes before now."""

import pytest

from omcd.claude.causes import CAUSES
from omcd.model.events import NotifyFailed
from omcd.model.facts import Expiry, FailingEndpoint, LeftoverCandidate, Probe
from omcd.model.memory import Memory
from omcd.model.verdicts import Urgency
from omcd.rules.facts import Machine
from omcd.transcripts.turn import AWAITING_MODEL, Halt
from tests.support.facts import JUST, at, conversation, decision, process, thread

DAY = 24 * 60
GONE = {"probe": Probe.GONE}
PROMPT = {"status": "waiting", "waiting_for": "permission prompt"}
CRASHED, IN_TOOL, NO_REPLY = "session.crashed died", "session.stuck tool", "session.stuck no_reply"
SILENT = "session.stuck silent"


def logged(facts, memory=None):
    """What is notified. One that is only shown, or can wait, is marked."""
    return [
        f"{v.event} {v.reason}{'' if v.urgency is Urgency.ALARM else ' (quietly)'}"
        for v in decision(facts, memory).verdicts
    ]


def halted(minutes, reason="auth", resets=None, will_go_on=True):
    cause = next(cause for cause in CAUSES.values() if cause.reason == reason)
    resets_at = None if resets is None else at(resets)
    return thread(minutes, turn=Halt(cause, resets_at=resets_at, will_go_on=will_go_on))


def helper(silent, *tools, name="a1", **fields):
    return thread(silent, *tools, agent_id=name, **fields)


IN_BASH = thread(5, "Bash")
UNSEEN = thread(6, "Bash")
CRASHES = {
    "busy": (conversation(process(**GONE), main=IN_BASH), [CRASHED]),
    "at a prompt": (conversation(process(**PROMPT | GONE), main=IN_BASH), [CRASHED]),
    "never seen": (conversation(main=UNSEEN, would_be_seen=True), [CRASHED]),
    "never seen, and its last record may be an exit": (
        conversation(main=thread(6, "Bash", has_unknown_end=True), would_be_seen=True),
        [],
    ),
    "never seen, and moved to the background": (
        conversation(main=thread(6, "Bash", continued_in="t"), has_exited=True, would_be_seen=True),
        [],
    ),
    "never seen, and OMC noted its end": (
        conversation(main=UNSEEN, would_be_seen=True, ended_at=at(6)),
        [],
    ),
    "never seen, beside a process of no known account": (
        conversation(main=UNSEEN, would_be_seen=True, unknown_processes=(process(),)),
        [],
    ),
    "known by its traces, and just wrote": (conversation(process(**GONE, pid=0), main=IN_BASH), []),
    "known by its traces": (conversation(process(**GONE, pid=0), main=UNSEEN), [CRASHED]),
    "idle": (conversation(process("idle", **GONE), main=thread(5)), []),
    "a day ago": (conversation(process(**GONE), main=thread(DAY, "Bash")), [CRASHED]),
    "longer ago": (conversation(process(**GONE), main=thread(DAY + JUST, "Bash")), []),
    "in a call of days": (
        conversation(process(**GONE, last_seen=at(1)), main=thread(3 * DAY, "Bash")),
        [CRASHED],
    ),
    "resumed": (
        conversation(process(**GONE), process("idle", pid=2, started=1), main=thread(1)),
        [],
    ),
    "resumed and left": (conversation(process(**GONE), main=thread(1), has_exited=True), []),
    "resumed unseen": (conversation(process(**GONE, last_seen=at(60)), main=thread(1)), []),
    "left in good order": (
        conversation(process(None, **GONE, is_remembered=True), main=IN_BASH, has_exited=True),
        [],
    ),
    "its entry deleted": (
        conversation(process(None, **GONE, is_remembered=True), main=IN_BASH),
        [CRASHED],
    ),
    "its entry deleted, at rest": (
        conversation(process(None, **GONE, is_remembered=True), main=thread(5)),
        [],
    ),
    "in the background": (
        conversation(process(**GONE, kind="bg", last_seen=at(2)), main=IN_BASH),
        [],
    ),
    "and not restarted": (
        conversation(process(**GONE, kind="bg", last_seen=at(2 + JUST)), main=IN_BASH),
        [CRASHED],
    ),
    "in a container": (conversation(process(probe=Probe.FOREIGN), main=IN_BASH), []),
    "evidence hidden": (conversation(process(**GONE), main=IN_BASH, hidden=True), []),
}
PROMPTS = {
    "new": (
        conversation(process(**PROMPT, since=5), main=IN_BASH),
        ["session.waiting permission (quietly)"],
    ),
    "old": (
        conversation(process(**PROMPT, since=5 + JUST), main=IN_BASH),
        ["session.waiting permission"],
    ),
    "for days": (
        conversation(process(**PROMPT), main=thread(3 * DAY, "Bash")),
        ["session.waiting permission"],
    ),
    "plan": (
        conversation(process(**PROMPT), main=thread(9, "ExitPlanMode")),
        ["session.waiting plan"],
    ),
    "question": (
        conversation(process("waiting", waiting_for="input needed", since=9)),
        ["session.waiting question"],
    ),
    "an agent's": (
        conversation(
            process(**PROMPT), main=thread(99, "Agent"), agents=(helper(40, "AskUserQuestion"),)
        ),
        ["session.waiting question"],
    ),
    "a menu": (conversation(process("waiting", waiting_for="dialog open"), main=thread(99)), []),
}
HALTS = {
    "within the grace": (conversation(process("idle"), main=halted(1)), []),
    "past it": (conversation(process("idle"), main=halted(1 + JUST)), ["session.halted auth"]),
    "with a shell": (
        conversation(process("shell"), main=halted(2 * DAY, "context")),
        ["session.halted context"],
    ),
    "busy again": (conversation(process(), main=halted(9)), []),
    "limit, due": (
        conversation(process("idle"), main=halted(99, "usage_limit", 5)),
        ["session.halted usage_limit (quietly)"],
    ),
    "limit, overdue": (
        conversation(process("idle"), main=halted(99, "usage_limit", 5 + JUST)),
        ["session.halted usage_limit"],
    ),
    "limit, with no word that it goes on": (
        conversation(
            process("waiting", waiting_for="dialog open"), main=halted(9, "usage_limit", -60, False)
        ),
        ["session.halted usage_limit"],
    ),
    "limit, undated": (
        conversation(process("idle"), main=halted(99, "usage_limit")),
        ["session.halted usage_limit"],
    ),
}
DELEGATING = thread(200, "Agent")
HANGS = {
    "a long build": (conversation(process(), main=thread(30, "Bash")), []),
    "a longer one": (conversation(process(), main=thread(30 + JUST, "Bash")), [IN_TOOL]),
    "allowed just now": (conversation(process(since=1), main=thread(99, "Bash")), []),
    "idle": (conversation(process("idle"), main=thread(99, "Bash")), []),
    "of an earlier process": (conversation(process(started=29), main=thread(99, "Bash")), []),
    "a slow reply": (conversation(process(), main=thread(10, turn=AWAITING_MODEL)), []),
    "a slower one": (
        conversation(process(), main=thread(10 + JUST, turn=AWAITING_MODEL)),
        [NO_REPLY],
    ),
    "a working agent": (conversation(process(), main=DELEGATING, agents=(helper(29, "Bash"),)), []),
    "a hung agent": (
        conversation(process(), main=DELEGATING, agents=(helper(31, "Bash"),)),
        [IN_TOOL],
    ),
    "busy with no open turn": (conversation(process(since=99), main=thread(99)), [SILENT]),
    "or with an agent that cannot be read": (
        conversation(process(since=99), main=thread(99), agents=(helper(99, is_hidden=True),)),
        [],
    ),
    "or with no transcript": (conversation(process()), []),
    "or with a teammate at work": (
        conversation(process(since=99), main=thread(99), teammates=(thread(1, "Bash"),)),
        [],
    ),
    "an agent just done": (conversation(process(), main=DELEGATING, agents=(helper(1),)), []),
    "an agent long done": (
        conversation(process(), main=DELEGATING, agents=(helper(31),)),
        [IN_TOOL],
    ),
    "a working grandchild": (
        conversation(
            process(),
            main=DELEGATING,
            agents=(helper(99, "Agent"), helper(0, "Read", name="a2", parent_id="a1")),
        ),
        [],
    ),
    "beside a working agent": (
        conversation(process(), main=thread(31, "Bash"), agents=(helper(0, "Read"),)),
        [IN_TOOL],
    ),
}
TABLES = {"crash": CRASHES, "prompt": PROMPTS, "halt": HALTS, "hang": HANGS}
CASES = {f"{kind}: {name}": case for kind, table in TABLES.items() for name, case in table.items()}


@pytest.mark.parametrize("name", CASES)
def test_one_row_for_each_trouble(name):
    facts, expected = CASES[name]
    assert logged(facts) == expected


def test_a_hung_agent_is_named_and_not_its_parent():
    [verdict] = decision(HANGS["a hung agent"][0]).verdicts
    assert (verdict.fields["agent_id"], verdict.fields["tool"]) == ("a1", "Bash")


@pytest.mark.parametrize(("reported", "expected"), [((), []), (("s#hang",), [IN_TOOL])])
def test_a_suspend_is_no_hang_and_ends_none(reported, expected):
    woke_29_minutes_ago = Memory(hold_until=at(24), reported=frozenset(reported))
    assert (
        logged(conversation(process(), main=thread(600, "Bash")), woke_29_minutes_ago) == expected
    )


@pytest.mark.parametrize(
    ("back", "expected"),
    [(None, []), (1, ["mode.lapsed resumed"]), (DAY + JUST, [])],
)
def test_a_mode_has_lapsed_for_a_day_after_its_session_is_back(back, expected):
    processes = [] if back is None else [process("idle", started=back)]
    expiry = Expiry("7f3a9c21", at(2 * DAY), "ralph", "/p/ralph")
    assert logged(conversation(*processes, main=thread(1), expiries=(expiry,))) == expected


def candidate(pid=10, began=50, parent=1, **fields):
    return LeftoverCandidate(pid, parent, at(began), "node", **{"writes_to_session": True} | fields)


def grouped(began):
    return candidate(began=began, writes_to_session=False, orphan_of_group=1)


def left(*processes, candidates=None, silent=30, **fields):
    return conversation(
        *processes, main=thread(silent), candidates=candidates or (candidate(),), **fields
    )


KILLED = process("idle", started=100, **GONE)
QUIT = process(None, started=100, is_remembered=True, last_seen=at(70), **GONE)
OLDER, NEWER = (process(session_id="t", pid=2, started=started) for started in (80, 60))
CHILD = candidate(11, parent=10, writes_to_session=False)
LEFTOVERS = {
    "after a kill": (left(KILLED, neighbours=(OLDER, NEWER)), [10]),
    "with its child": (left(KILLED, candidates=(candidate(), CHILD)), [10, 11]),
    "only just after": (left(KILLED, silent=1), []),
    "after its entry went, beside another": (left(QUIT, silent=65, neighbours=(NEWER,)), []),
    "after an exit": (left(has_exited=True), [10]),
    "after an exit beside another": (left(QUIT, has_exited=True, neighbours=(OLDER,)), [10]),
    "after a resume": (left(KILLED, process("idle", pid=2, started=20)), [10]),
    "of the resumed process": (left(KILLED, process("idle", pid=2, started=60)), []),
    "after /clear": (left(has_exited=True, neighbours=(OLDER,)), []),
    "after a resume and /clear": (left(QUIT, has_exited=True, neighbours=(NEWER,)), []),
    "moved to the background": (left(QUIT, has_exited=True, goes_on_elsewhere=True), []),
    "of a session that never registered": (left(), []),
    "itself a live Claude Code": (left(KILLED, candidates=(candidate(has_live_kin=True),)), []),
    "an MCP server": (left(KILLED, candidates=(grouped(100),)), [10]),
    "in the group of a later pid": (left(KILLED, candidates=(grouped(29),)), []),
    "in the group of an earlier pid": (left(KILLED, candidates=(grouped(101),)), []),
}


@pytest.mark.parametrize("name", LEFTOVERS)
def test_only_proof_makes_a_leftover(name):
    facts, pids = LEFTOVERS[name]
    found = [(v.event, v.fields["pids"]) for v in decision(facts).verdicts]
    assert found == ([("session.leftovers", pids)] if pids else [])


def test_a_failing_endpoint_is_shown_and_never_notified():
    endpoint = FailingEndpoint(1, at(5), NotifyFailed.NOT_DELIVERED, 2)
    assert logged(Machine(failing_endpoints=(endpoint,))) == [
        "notify.failed not_delivered (quietly)"
    ]
