import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from freezegun import freeze_time

from tests.support.commands import omcd
from tests.support.records import call, conversation, prompt, reply, result, success
from tests.support.reflecting import findings, mistake, mistake_in, night, reflect, store
from tests.support.world import DAY, KEY, A, B, Project, ago, data_folder, jsonl, snapshot, write


def sessions_seen(project):
    return [finding["sessions"] for finding in findings(project)]


def test_one_prompt_with_two_tool_calls_is_too_short_until_it_grows(project):
    project.transcript([prompt("Go"), *mistake(), *success(), reply("Done.")])
    project.transcript([prompt("A brief"), *success(), *success()], agent="a1")
    assert (night(project)["sessions_skipped"], findings(project)) == ({"too_short": 1}, [])
    project.transcript([prompt("More")], append=True)
    assert (night(project)["sessions_read"], sessions_seen(project)) == (1, [[A]])


def test_a_reply_counts_once_however_many_lines_and_runs_it_takes(project):
    project.transcript([prompt("a"), reply("1"), prompt("b"), reply("2", message_id="m")])
    night(project)
    project.transcript([reply("2", message_id="m"), prompt("x", isMeta=True)], append=True)
    assert night(project)["sessions_skipped"] == {"too_short": 1}


def test_a_subagents_errors_count_for_its_parent(project):
    project.transcript(conversation())
    project.transcript(mistake(), agent="a1")
    assert (night(project)["tool_errors"], sessions_seen(project)) == (1, [[A]])


def test_a_second_run_with_no_new_lines_changes_no_finding(project):
    mistake_in(project, 3)
    night(project)
    before = (store(project) / "findings.jsonl").read_bytes()
    again = night(project)
    assert (again["sessions_read"], again["sessions_unchanged"], again["folded"]) == (0, 3, 0)
    (store(project) / "ledger.db").unlink()
    assert night(project)["folded"] == 0
    assert (store(project) / "findings.jsonl").read_bytes() == before


@pytest.mark.parametrize("body", ["{", '{"kind": 3}'])
def test_a_damaged_digest_is_named_with_its_cure(project, body):
    project.transcript(conversation(*mistake()))
    night(project)
    with closing(sqlite3.connect(store(project) / "ledger.db")) as ledger, ledger:
        ledger.execute("UPDATE material SET body = ?", [body])
    outcome = reflect(project, "run")
    assert (outcome.code, "a row is damaged; delete it" in outcome.err) == (1, True)


@pytest.mark.parametrize("is_read_first", [True, False])
def test_a_fork_adds_no_sighting(project, is_read_first):
    history = conversation(*mistake())
    project.transcript(history, 60, B)
    if is_read_first:
        night(project)
    project.transcript([*history, *conversation()], 5, A)
    assert (night(project)["tool_errors"], sessions_seen(project)) == (1, [[B]])


def test_a_bad_line_is_counted_and_a_half_written_one_waits(project):
    asked, failed = mistake()
    path = project.transcript([*conversation(), asked])
    last = jsonl([failed])
    write(path, path.read_text() + "garbage\n" + last[:40])
    assert (night(project)["bad_lines"], findings(project)) == (1, [])
    write(path, path.read_text() + last[40:])
    assert (night(project)["bad_lines"], sessions_seen(project)) == (0, [[A]])


def test_a_rewritten_transcript_is_read_again_and_counts_once(project):
    history = conversation(*success())
    project.transcript(history)
    night(project)
    project.transcript([{"type": "summary"}, *history, *mistake()])
    assert (night(project)["tool_calls"], sessions_seen(project)) == (2, [[A]])


def test_sessions_belong_by_their_folder(project, home):
    project.commit({"README": ""})
    project.git("worktree", "add", "--quiet", home / "feature")
    (home / "link").symlink_to(project.path)
    ours = [
        project.path / "src",
        home / "feature",
        project.path / ".worktrees" / "1",
        home / "link",
    ]
    expected = [mistake_in(Project(path, git=False), 1)[0] for path in ours]
    shutil.rmtree(project.path / ".worktrees")
    for path in (home / "api-v2", project.path / "vendor"):
        mistake_in(Project(path), 1)
    night(project)
    assert sorted(sessions_seen(Project(home / "feature", git=False))[0]) == sorted(expected)


def test_exported_history_is_read_as_this_projects(project, home):
    elsewhere = Project(home / "elsewhere", git=False)
    sessions = mistake_in(elsewhere, 3)
    for number, session in enumerate([*sessions, sessions[0]]):
        write(
            home / "export" / str(number) / "full.jsonl",
            (elsewhere.transcripts / f"{session}.jsonl").read_text(),
        )
    assert night(project, "--transcripts", home / "export")["tool_errors"] == 3
    assert sorted(sessions_seen(project)[0]) == sorted(sessions)


def nanobot_session(key=None, turns=2):
    arguments = json.dumps({"path": "notes.txt"})
    rows = [{"_type": "metadata", "key": key}] if key else []
    for turn in range(turns):
        time = {
            "timestamp": ago(60 - turn).replace(second=0, microsecond=0, tzinfo=None).isoformat()
        }
        calls = [{"id": f"c{turn}", "function": {"name": "read_file", "arguments": arguments}}]
        rows += [
            {"role": "user", "content": "Read my notes"} | time,
            {"role": "assistant", "content": None, "tool_calls": calls} | time,
            {
                "role": "tool",
                "tool_call_id": f"c{turn}",
                "content": "Error: File not found: notes.txt",
            }
            | time,
            {"role": "assistant", "content": "Sorry."} | time,
        ]
    return jsonl(rows)


@freeze_time("2026-03-01 12:00")
def test_nanobot_sessions_in_both_namings_and_both_places(project, home):
    current, other = (
        home / ".nanobot" / "sessions" / "ab12",
        home / ".nanobot" / "sessions" / "cd34",
    )
    write(current / ".workspace", f"{project.path}\n")
    write(other / ".workspace", "/somewhere/else")
    write(other / "telegram_2.jsonl", nanobot_session())
    direct = write(current / "Y2xpOmRpcmVjdA.jsonl", nanobot_session("cli:direct"))
    write(current / "renamed.jsonl", nanobot_session("cron:7"))
    for stem in ("client_abc", "cli_kimi-ollama-test", "dGVsZWdyYW06xb5sdcWlb3XEjWvDvT9-"):
        write(project.path / "sessions" / f"{stem}.jsonl", nanobot_session())
    assert night(project)["sessions_skipped"] == {"noise": 2}
    assert sorted(sessions_seen(project)[0]) == ["cli:direct", "client_abc", "telegram:žluťoučký?~"]
    write(direct, nanobot_session("cli:direct", turns=3))
    assert night(project)["tool_errors"] == 7


def test_a_secret_reaches_no_store_and_no_report_even_where_a_text_is_cut(project):
    for session in "abc":
        said = [prompt(f"no, never use {KEY} in tests"), prompt("x" * 980 + KEY)]
        asked = call("1", command=f"nope --key {KEY}")
        failed = result("1", f"{'x' * 330}{KEY}{'x' * 900}\nbash: nope: command not found", True)
        project.transcript(
            conversation(*said, asked, failed, call("2", command=KEY)), session=session
        )
    report = reflect(project, "run").out
    stored = [
        content for content, _ in (snapshot(store(project)) | snapshot(data_folder())).values()
    ]
    assert len(findings(project)) == 2
    assert not any(b"sk-ant" in content for content in [report.encode(), *stored])


def test_what_cannot_be_read_is_named_in_the_report(project):
    mistake_in(project, 1)
    write(project.transcripts / "wide.jsonl", jsonl(conversation()).encode("utf-16"))
    write(project.transcripts / "array.jsonl", conversation())
    os.mkfifo(project.transcripts / "pipe.jsonl")
    report = reflect(project, "run").out
    assert "array.jsonl does not hold one JSON object a line" in report
    assert all(
        part in report
        for part in ("1 read", "wide.jsonl is not UTF-8", "pipe.jsonl is not a regular")
    )


def test_only_the_second_report_has_a_trend(project):
    trend = "(previous 25.0)"
    project.transcript(conversation(*mistake(), *success(), *success(), *success()))
    project.transcript(conversation(*mistake()), 8 * DAY, B)
    for has_trend in (False, True):
        shown = reflect(project, "run").out
        for report in (shown, (store(project) / "report.md").read_text()):
            assert "Errors per 100 tool calls over 7 days: 25.0 (1 of 4)" in report
            assert (trend in report, "(previous" in report) == (has_trend, has_trend)


def test_outside_git_the_store_is_under_omc(home):
    project = Project(home / "notes", git=False)
    assert (omcd("reflect", "list", "--project", project).code, snapshot(project.path)) == (0, {})
    mistake_in(project, 1)
    night(project)
    assert (project.path / ".omc" / "reflect" / "findings.jsonl").exists()


def test_a_short_sessions_words_go_with_its_transcript(project):
    path = project.transcript([prompt("A private thought")])
    for is_kept in (True, False):
        night(project)
        assert (b"private thought" in (store(project) / "ledger.db").read_bytes()) is is_kept
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("levels_up", [0, 1, 2])
def test_transcripts_behind_a_link_that_leads_nowhere_are_named_as_not_read(project, levels_up):
    link = [project.transcripts, *project.transcripts.parents][levels_up]
    shutil.rmtree(link, ignore_errors=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(project.path / "unplugged")
    assert f"Not read: {link} cannot be reached" in reflect(project, "run").out
    assert night(project)["unreadable_files"] == 1
