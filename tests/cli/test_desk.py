"""What a person at the desk sees first, and can put away: ready sessions and `omcd dismiss`."""

import re
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.claude.accounts import account_in
from omcd.cli.output import console
from omcd.config.loading import load_settings
from omcd.model.facts import Interface
from omcd.notify.messages import compose
from omcd.rules.panes import where
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from omcd.store.short_status import daemons_short_status
from tests.support import facts
from tests.support.commands import audit_log, eventually, kinds, omcd, omcd_process, sweep
from tests.support.records import call, costing, prompt, reply, result
from tests.support.world import GONE_PID, A, B, ago, waiting, write

QUESTION = "Should the cache be per user or global?"


def counts():
    return omcd("status", "--short").out.removeprefix("no daemon · ").strip()


def unsent():
    with open_database() as database:
        return list(Outbox(database, load_settings()).unsent("json://phone", ago(0)).values())


def replied(project, minutes, text="The cart is done.", session=A, pid=None, **entry):
    project.register(session, pid, **{"status": "idle", "name": "cart"} | entry)
    project.transcript([prompt("Add a cart"), reply(text)], minutes, session)


def crashed(project):
    project.register(pid=GONE_PID, name="importer")
    project.transcript([prompt("Port it"), call("1")], 9)


@pytest.mark.parametrize(
    ("minutes", "entry", "expected"),
    [
        (59, {}, "1 ready · 0 working"),
        (61, {}, "0 working"),
        (1, {"status": "busy"}, "1 working"),
        (1, {"pid": GONE_PID}, "0 working"),
        (1, {"entrypoint": "sdk-cli"}, "0 working"),
        (1, {"entrypoint": "claude-vscode"}, "0 working"),
        (1, {"kind": "bg"}, "0 working"),
        (29, {"text": QUESTION}, "1 ready · 0 working"),
        (31, {"text": QUESTION}, "1 needs you · 0 working"),
    ],
)
def test_only_a_live_terminal_whose_turn_ended_within_the_hour_is_ready(
    project, minutes, entry, expected
):
    replied(project, minutes, **entry)
    assert counts() == expected


def test_a_session_that_has_had_no_prompt_is_not_ready(project):
    project.register(status="idle", minutes=1)
    assert counts() == "0 working"


@freeze_time("2026-03-01 12:00")
def test_status_lists_the_ready_newest_first_with_their_questions(project, child):
    replied(project, 20, name="a-older")
    replied(project, 10, QUESTION, B, child.pid, name="b-newer")
    assert omcd("status").out.splitlines()[1:8] == [
        "Nothing needs you.",
        "",
        "Ready",
        "  b-newer  api      Add a cart              asks 10m",
        f"    > {QUESTION}",
        "  a-older  api      Add a cart              ready 20m",
        "",
    ]
    rows = omcd("status", "--json").records[:2]
    assert [(row["section"], row["ready"]) for row in rows] == [("working", True)] * 2
    assert 'omcd_sessions{state="idle"} 2.0' in omcd("metrics").out


def test_a_dismissed_turn_is_not_ready_and_the_next_one_is(project):
    replied(project, 10)
    assert omcd("dismiss", "cart").out == "dismissed cart (aaaaaaaa): ready\n"
    assert (counts(), kinds(audit_log())) == ("0 working", ["session.dismissed requested"])
    assert "nothing to dismiss" in omcd("dismiss", "cart").refusal
    project.transcript([prompt("And coupons"), reply("Added.")], append=True)
    assert counts() == "1 ready · 0 working"


def test_a_dismissed_question_does_not_ring_later(project):
    replied(project, 10, QUESTION)
    omcd("dismiss", "cart")
    with freeze_time(ago(-25)):
        sweep()
        assert (counts(), unsent()) == ("0 working", [])


@pytest.mark.parametrize("is_swept_first", [True, False])
def test_a_dismissed_crash_leaves_every_screen_and_is_not_sent(project, is_swept_first):
    crashed(project)
    if is_swept_first:
        sweep()
        assert len(unsent()) == 1
    assert omcd("dismiss", "importer").out.endswith(": session.crashed\n")
    assert unsent() == []
    sweep()
    assert (counts(), unsent(), "importer" in omcd("status").out) == ("0 working", [], False)
    assert "in need of you" not in omcd("report").out.replace("0 in need of you", "")


def test_why_says_what_was_dismissed(project):
    crashed(project)
    assert "you dismissed" not in omcd("why", "importer").out
    omcd("dismiss", "importer")
    [found] = omcd("why", "importer", "--json").records
    assert (found["dismissed"], "crashed in Bash" in found["cause"][0]) == (True, True)
    assert "you dismissed this" in omcd("why", "importer").out


def test_why_says_where_to_answer_a_ready_question(project):
    replied(project, 10, QUESTION, tmux="work:@0.%7")
    assert "To do\n  answer in tmux pane %7 (work)\n" in omcd("why", "cart").out


def test_the_next_prompt_comes_as_usual(project):
    project.register(**waiting(9))
    project.transcript([prompt("Go"), call("1")], 9)
    sweep()
    omcd("dismiss", A)
    project.transcript([result("1"), call("2")], 6, append=True)
    sweep()
    assert (counts(), len(unsent())) == ("1 needs you · 0 working", 1)


def test_a_dismissed_trouble_that_ends_and_returns_is_shown_again(project):
    with freeze_time(datetime.now(UTC)) as clock:
        project.register()
        project.transcript([costing(30)])
        sweep()
        omcd("dismiss", A)
        clock.tick(11 * 60)
        sweep()
        project.transcript([costing(30)], append=True)
        assert "has run away" in omcd("status").out


def test_a_change_that_failed_can_be_dismissed(project):
    write(project.folder(A) / "ralph-state.json", '{"active": true, "n": 1e999}', 99)
    sweep(project)
    project.register(pid=GONE_PID)
    assert "action.failed" in omcd("dismiss", A).out
    assert "need" not in counts()


def test_dismissing_a_runaway_neither_spares_it_the_pause_nor_hides_that(
    project, child, monkeypatch
):
    omcd("hook", "install")
    project.register(pid=child.pid)
    project.transcript([costing(30)])
    omcd("dismiss", A)
    monkeypatch.setenv("OMCD_PAUSE_ON", "spend_rate")
    assert "session.paused spend_rate" in kinds(sweep())
    assert "a pause cannot be dismissed; run omcd unpause" in omcd("dismiss", A).refusal
    assert counts() == "1 needs you · 0 working"


def test_the_daemons_count_has_the_ready_and_follows_a_dismissal_at_once(project, start_daemon):
    replied(project, 10)
    start_daemon(sweep_interval="1h")
    eventually(lambda: str(daemons_short_status()) == "1 ready · 0 working", "the daemon's count")
    omcd("dismiss", "cart")
    assert omcd_process("status", "--short").out == "0 working\n"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"pane": "night:@0.%7", "tty": "/dev/pts/3"}, "in tmux pane %7 (night)"),
        ({"tty": "/dev/pts/3"}, "in its terminal, pts/3"),
        ({"pane": "nonsense"}, "in its terminal"),
        ({"tty": "/dev/pts/3", "interface": Interface.EDITOR}, "in its editor"),
    ],
)
def test_advice_names_the_pane_or_else_the_tty(fields, expected):
    assert where(facts.process()._replace(**fields)) == expected


@pytest.mark.parametrize(
    ("status", "tty", "command"),
    [
        ("waiting", None, "cd /p && claude --resume s"),
        ("waiting", "/dev/pts/3", "omcd why s"),
        ("busy", None, "omcd why s"),
    ],
)
def test_only_a_session_at_rest_in_an_unknown_terminal_is_to_be_resumed(status, tty, command):
    process, main = facts.process(status, since=99, tty=tty), facts.thread(99, "Bash")
    seen = facts.conversation(process, main=main, account=account_in("/a"))
    assert [verdict.command for verdict in facts.decision(seen).verdicts] == [command]


def test_the_phone_gets_the_command_that_resumes_a_session_in_an_unknown_terminal(project):
    project.register(tmux=None, **waiting(9))
    project.transcript([prompt("Go"), call("1")], 9)
    sweep()
    story = compose(unsent(), ago(0), with_details=False).text.splitlines()[0]
    assert re.search(f"answer in its terminal; to resume it: cd .* claude --resume {A}$", story)


@pytest.mark.parametrize("width", [30, 45, 60, 80, 120])
@pytest.mark.parametrize(
    ("session", "name"), [(A, "payments-refactor-b5-again"), ("019cac0f-2680" + A[13:], None)]
)
def test_the_name_is_the_last_thing_to_be_cut(project, monkeypatch, request, width, session, name):
    session = session[:14] + "7" + session[15:]
    project.register(session, name=name)
    project.transcript([prompt("Move the payments to the new provider"), costing(1)], 1, session)
    monkeypatch.setenv("COLUMNS", str(width))
    console.cache_clear()
    request.addfinalizer(console.cache_clear)
    lines = omcd("status").out.splitlines()
    row = lines[lines.index("Working") + 1]
    assert (row.split()[0], len(row) <= width) == (name or session[:13], True)
    assert "working" in row or width != 45


def test_help_groups_the_commands_and_names_codex():
    text = omcd("--help").out
    groups = re.findall(r"^(Daily use|Set-up|Plumbing):\n  (\w+)", text, re.MULTILINE)
    assert groups == [("Daily use", "status"), ("Set-up", "demo"), ("Plumbing", "run")]
    assert "Claude Code and Codex" in text


def test_doctor_gives_one_line_to_sessions_that_share_a_remark(project, child, monkeypatch):
    project.register(name="one", messagingSocketPath=None)
    project.register(B, child.pid, name="two", messagingSocketPath=None)
    unused = {"tell", "brake", "retries", "projects", "watch limits", "analyser"}
    assert unused.isdisjoint(check["name"] for check in omcd("doctor", "--json").records)
    monkeypatch.setenv("OMCD_TELL_ON", "api_error")
    [detail] = [c["detail"] for c in omcd("doctor", "--json").records if c["name"] == "tell"]
    assert ("one (aaaaaaaa)" in detail, "two (bbbbbbbb)" in detail) == (True, True)
