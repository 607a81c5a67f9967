"""What a run left, on each screen, and what omcd says when it cannot do as it is asked."""

import pytest

from tests.support.commands import kinds, omcd, sweep
from tests.support.records import call, costing, failure, overload, prompt, reply, result, success
from tests.support.world import A, B, claude_home, data_folder, stamp, write, write_settings

LINE = "uv run pytest -k walrus"


def run(project, *steps, minutes=40):
    project.register(status="idle", name="export")
    asked = prompt("Add the export") | {"timestamp": stamp(minutes + 6)}
    project.transcript([asked, *steps, costing(1)], 6)


def test_a_red_ending_is_on_every_screen_and_its_command_is_in_no_store(project):
    ticked = success("TaskUpdate", taskId="2", status="completed")
    run(project, *ticked, *failure("Exit code 1", command=LINE))
    write(claude_home() / "tasks" / A / "1.json", {"status": "pending"})
    write(claude_home() / "tasks" / A / "2.json", {"status": "completed"})
    [event] = sweep()
    assert (*kinds([event]), event["check"]) == ("session.unfinished check", "failed")
    assert (event["left_open"], "tests fail, 1 todo left" in event["message"]) == (["tasks"], True)
    for command in (["status"], ["report"], ["why", "export"]):
        assert f"tests fail: {LINE}" in omcd(*command).out
        [row] = [each for each in omcd(*command, "--json").records if "check_command" in each]
        assert (row["check"], row["check_command"], row["left_open"]) == ("failed", LINE, ["tasks"])
    files = [path for path in data_folder().rglob("*") if path.is_file()]
    assert [path for path in files if b"walrus" in path.read_bytes()] == []


def test_every_screen_says_when_only_the_agent_vouches_for_a_pass(project):
    quiet = [call("c", command="npx tsc --noEmit | tail"), result("c", "")]
    run(project, *quiet, reply("The types are clean."))
    [event] = sweep()
    assert (event["check"], event["check_by"]) == ("passed", "reply")
    assert "agent says lint passes" in event["message"]
    for command in (["status"], ["report"], ["why", "export"]):
        assert "agent says" in omcd(*command).out


def test_a_short_run_only_shows_how_it_ended(project):
    run(project, *success(command=LINE), minutes=2)
    assert sweep() == []
    assert "tests pass" in omcd("status").out
    assert "tests pass" in omcd("report").out


@pytest.mark.parametrize(("began", "expected"), [(3, ["session.crashed died"]), (60, [])])
def test_a_crash_that_omcd_never_saw_unless_a_neighbour_may_be_running_it(
    project, monkeypatch, began, expected
):
    monkeypatch.setenv("OMCD_INSPECT_PROCESSES", "false")
    project.transcript([prompt("Go"), call("1")], 20)
    assert sweep() == []  # Without a registry, nothing tells it from a long call.
    project.register(B, minutes=began, status="idle")
    assert kinds(sweep()) == expected


def test_why_says_what_holds_tell_on_back(project):
    write_settings('tell_on = ["api_error"]')
    project.register(status="waiting", waitingFor="dialog open")
    project.transcript([prompt("Go"), overload()], 9)
    [story] = omcd("why", A, "--json").records
    assert "tell_on sends it no line, since a dialog is open in it" in story["rule"]


def test_doctor_says_why_no_quota_figure_comes(project):
    def quota():
        checks = omcd("doctor", "--json").records
        return " ".join(each["detail"] for each in checks if each["name"] == "quota")

    project.register(status="idle")
    project.transcript([prompt("Go"), reply("Done.")])
    assert quota() == ""
    write_settings('pause_on = ["seven_day"]')
    assert "no status line reads the quota" in quota()
    assert omcd("hook", "install", "--quota").code == 0
    assert "never with an API key" in quota()
    own = project.path / ".claude" / "settings.json"
    write(own, {"statusLine": {"type": "command", "command": "date"}})
    assert str(own) in quota()


@pytest.mark.parametrize(("first_needs", "expected"), [(["2"], ["task.stalled cycle"]), ([], [])])
def test_a_cycle_in_a_sessions_own_task_list_is_reported(project, first_needs, expected):
    run(project, minutes=2)
    for key, needs in (("1", first_needs), ("2", ["1"])):
        task = {"id": key, "status": "pending", "blockedBy": needs}
        write(claude_home() / "tasks" / A / f"{key}.json", task, 20)
    events = sweep()
    assert kinds(events) == expected
    assert all("its task list: tasks 1, 2 wait on each other" in e["message"] for e in events)


def test_the_report_names_an_unreadable_transcript_once(project):
    project.register()
    write(project.transcripts / f"{A}.jsonl", "{}\n".encode("utf-16") * 10, 5)
    assert " ".join(omcd("report").out.split()).count("is not UTF-8") == 1
