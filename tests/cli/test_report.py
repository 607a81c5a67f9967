import shutil
import subprocess
from datetime import datetime
from itertools import chain

import pytest
from freezegun import freeze_time

from omcd.cli.options import parse_since
from tests.support import isolation
from tests.support.commands import audit_log, eventually, omcd, sweep
from tests.support.records import (
    api_error,
    billed,
    call,
    costing,
    effect,
    prompt,
    reply,
    result,
    success,
)
from tests.support.terminal import Terminal
from tests.support.world import DAY, KEY, A, B, Project, stamp


@pytest.fixture
def night(home, project, time_zone):
    time_zone("UTC")

    def at(minutes, *records):
        return [record | {"timestamp": stamp(minutes), "gitBranch": "main"} for record in records]

    with freeze_time("2026-03-02 08:00"):
        work = (
            at(m, billed(call(f"c{m}"), output_tokens=4000), result(f"c{m}"))
            for m in range(540, 360, -10)
        )
        said = [*at(541, prompt(f"Move the orders\nwith {KEY}")), *chain.from_iterable(work)]
        project.transcript([*said, *at(360, billed(api_error()))], 360)
        project.transcript([costing(2)], 400, agent="a1")
        project.register(name="orders", status="idle")
        asked = at(
            200,
            prompt("Tidy up"),
            billed(call("q", "AskUserQuestion"), "claude-next", output_tokens=100),
        )
        project.transcript([*asked, *at(100, result("q"), costing(1))], 100, B)
        project.transcript([costing(99)], 2 * DAY, "before")
        (other := Project(home / "old")).mode("ralph", 99, "lost")
        sweep(project, other)
        yield project


def test_the_morning_after(night):
    action_id = next(event["action_id"] for event in audit_log() if "action_id" in event)
    assert omcd("report", "--since", "20:00").out.splitlines() == [
        "Since Mar 01 20:00: 2 sessions, 1 in need of you · 192.1k tokens · ~$4.80",
        "",
        "  session   task                      20:00               now  result",
        "  orders    Move the orders with [r…  ·····██████xxxxxxxxxxxx  needs you   $3.80",
        "  bbbbbbbb  Tidy up                   ················▒▒▒▒···  ended      ~$1.00",
        "  █ worked  ▒ waited  x halted  · idle",
        "",
        "orders (aaaaaaaa)  ~/api (main)",
        "  > Move the orders with [redacted anthropic_key]",
        '  was stopped by a rate limit (HTTP 429) 6h 0m ago; type "continue" in its',
        "    terminal",
        f"  $ cd {night.path} && claude --resume {A}",
        "",
        "What omcd did",
        "  08:00 ralph of session lost was silent for 1h 39m, so omcd expired it.",
        f"    $ omcd undo {action_id}",
        "",
        "Costs are at list prices, and may be a little low. ~ marks a guessed price.",
        "The daemon is not running, so past permission prompts may not show.",
    ]
    full = omcd("report", "--full").out
    parts = ("with [redacted anthropic_key]", "1 agent · 152.0k tokens", "< Done.", f"--resume {B}")
    assert [part for part in parts if part not in full] == []


def test_json_ends_with_the_summary_of_that_period(night):
    rows = omcd("report", "--json").records
    assert [row["section"] for row in rows] == ["session", "session", "action", "summary"]
    assert [rows[-1][key] for key in ("tokens", "cost_usd", "estimated")] == [192_100, 4.802, True]
    assert omcd("report", "--json", "--since", "3d").records[-1]["cost_usd"] == 103.802


def test_a_project_narrows_it(night, home):
    assert omcd("report", "--json", "--project", night).records[-1]["sessions"] == 2
    assert len(omcd("report", "--json", "--project", Project(home / "web")).records) == 1


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("today", "2026-03-29T00:00:00+01:00"),
        ("Yesterday", "2026-03-28T00:00:00+01:00"),
        ("07:30", "2026-03-29T07:30:00+02:00"),
        ("22:00", "2026-03-28T22:00:00+01:00"),
        ("10 pm", "2026-03-28T22:00:00+01:00"),
        ("2h", "2026-03-29T06:00:00+02:00"),
    ],
)
def test_when_across_a_change_of_the_clocks(time_zone, when, expected):
    time_zone("Europe/Berlin")
    now = datetime.fromisoformat("2026-03-29T08:00:00+02:00")
    assert parse_since(when, now) == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    ("command", "title"), [("report", b"Reading transcripts"), ("status", b"Looking")]
)
@pytest.mark.parametrize(("delay", "is_shown"), [("0s", True), ("1h", False)])
def test_only_work_that_lasts_shows_its_progress(project, command, title, delay, is_shown):
    project.transcript([prompt("Go"), costing(1)])
    with Terminal(command, NO_COLOR="1", OMCD_PROGRESS_DELAY=delay) as terminal:
        assert (terminal.exit_code(), title in terminal.raw) == (0, is_shown)
        assert title.decode() not in terminal.text


def test_promtool_accepts_the_metrics(night):
    isolation.require(shutil.which("promtool"), "needs promtool")
    text = omcd("metrics").out
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    wanted = (
        'omcd_needs_person{event="session.halted",reason="rate_limit"} 1.0',
        'omcd_needs_person{event="session.crashed",reason="died"} 0.0',
        'omcd_cost_usd{model="claude-opus-5",period="24h"} 4.8',
        'omcd_tokens{kind="output",model="unknown",period="24h"} 100.0',
        "# HELP omcd_cost_usd Spend in the last period, at list prices",
    )
    assert ([line for line in wanted if line not in text], A[:8] in text) == ([], False)


def test_the_daemon_keeps_a_metrics_file_that_others_can_read(home, start_daemon):
    path = home / "omcd.prom"
    start_daemon(metrics_file=path)
    eventually(path.exists, "the file")
    assert ("omcd_daemon_up 1.0" in path.read_text(), path.stat().st_mode & 0o777) == (True, 0o644)


def test_what_a_session_was_asked_in_the_period_and_what_came_of_it(project):
    def made(sha, kind):
        return effect("Bash", {"gitOperation": {"commit": {"sha": sha, "kind": kind}}})

    before = [
        prompt("Yesterday's"),
        *success("Edit", file_path="/old.py"),
        *made("0ld", "committed"),
    ]
    project.transcript(before, 2 * DAY)
    project.transcript(
        [
            prompt("<command-name>/clear</command-name>"),
            prompt(
                "<command-message>x</command-message><command-name>/fix</command-name><command-args>412</command-args>"
            ),
            prompt("Plan first.", isMeta=True),
            {"type": "ai-title", "aiTitle": "Parser cleanup"},
            *success("Edit", file_path="/a.py"),
            *made("158fdc0", "committed"),
            *made("27ab001", "amended"),
            *effect("Bash", {"backgroundTaskId": "b1"}),
            *[{"type": "pr-link", "prUrl": "https://example.com/pull/43"}] * 2,
            billed(reply("It is half the size.\n\nShall I merge it?")),
        ],
        50,
        append=True,
    )
    project.transcript(
        [*success("Write", file_path="/a.py"), *success("Write", file_path="/b.py")], 55, agent="a1"
    )
    row, _ = omcd("report", "--json").records
    assert (
        row
        | {
            "phase": "gone",
            "task": "/fix 412",
            "title": "Parser cleanup",
            "ending": "question",
            "last_words": "Shall I merge it?",
            "left_open": ["background"],
            "files_changed": 2,
            "commits": ["27ab001"],
            "pull_requests": ["https://example.com/pull/43"],
        }
        == row
    )
    project.transcript([prompt("Go"), prompt("[Request interrupted by user]")], 40, append=True)
    row, _ = omcd("report", "--json").records
    assert (row["state"], row["ending"]) == ("stopped", "interrupt")
