"""What one pass does to real folders."""

import stat

import pytest
from freezegun import freeze_time

from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.records import api_error, reply
from tests.support.world import (
    GONE_PID,
    KEY,
    A,
    B,
    Project,
    age,
    ago,
    claude_home,
    data_folder,
    read,
    snapshot,
    stamp,
    write,
)


@pytest.mark.parametrize("session", [A, None], ids=["per session", "flat"])
@freeze_time("2026-03-01 09:10:00.120")
def test_closing_sets_four_fields_and_a_total_and_keeps_the_rest(project, session):
    project.agent("ghost", 11, session, unknown={"ž": [1.5, None]})
    path = project.agent("fresh", 2, session)
    path.chmod(0o640)
    expected = read(path)
    [event] = sweep(project)
    expected["total_failed"] = 1
    expected["agents"][0] |= {
        "status": "failed",
        "completed_at": "2026-03-01T09:10:00.120Z",
        "duration_ms": 660_000,
        "output_summary": "Closed by omcd: timeout",
    }
    assert (read(path), stat.S_IMODE(path.stat().st_mode)) == (expected, 0o640)
    assert audit_log() == [event]
    assert event == {
        "timestamp": "2026-03-01T09:10:00.120Z",
        "level": "warning",
        "event": "agent.closed",
        "reason": "timeout",
        "message": "executor ghost was silent for 11m 0s; closed its record",
        "project": str(project.path),
        **({"session_id": session} if session else {}),
        "agent_id": "ghost",
        "agent_type": "executor",
        "silent_seconds": 660,
        "status": "failed",
        "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": True},
        "path": str(path),
        "action_id": event["action_id"],
        "command": f"omcd undo {event['action_id']}",
        "dry_run": False,
        "format": 1,
    }


@pytest.mark.parametrize(
    ("last", "status"), [(reply("Done."), "completed"), (api_error(), "failed")]
)
def test_a_finished_agent_is_closed_as_it_ended(project, last, status):
    project.register()
    path = project.agent("a1", 3)
    project.transcript([last], 2, agent="a1")
    project.meta("a1", 2, finished=True)
    assert kinds(sweep(project)) == ["agent.closed finished"]
    assert (project.statuses(), read(path)[f"total_{status}"]) == ({"a1": status}, 1)


def test_a_dead_sessions_verdict_leaves_a_live_one_alone(project):
    project.register(A, GONE_PID)
    project.register(B)
    for session in (A, B):
        project.agent(f"of-{session[0]}", 3, session)
    before = snapshot(project.folder(B))
    assert kinds(sweep(project)) == ["agent.closed orphaned"]
    assert snapshot(project.folder(B)) == before


@pytest.mark.parametrize("session", [A, None], ids=["per session", "flat"])
def test_expiring_changes_one_word(project, session):
    path = project.mode("ralph", 61, session, iteration=7)
    before = path.read_text()
    assert kinds(sweep(project)) == ["mode.expired timeout"]
    assert path.read_text() == before.replace('"active": true', '"active": false')


def test_a_mode_from_the_state_tool_has_its_owner_and_time_in_meta(project):
    record = {"active": True, "_meta": {"sessionId": A, "updatedAt": stamp(5)}}
    write(project.state / "team-state.json", record, 999)
    assert sweep(project) == []
    project.end(4)
    assert kinds(sweep(project)) == ["mode.expired session_ended"]


@pytest.mark.parametrize("started_at", [None, "soon", "2999-01-01T00:00:00Z"])
def test_the_mtime_counts_only_without_a_usable_time(project, started_at):
    path = project.mode("ralph", 59, started_at=started_at)
    assert sweep(project) == []
    age(path, 61)
    assert kinds(sweep(project)) == ["mode.expired timeout"]


def test_omcds_own_edit_is_not_activity(project):
    project.agent("timeless", 99, started_at=None)
    age(project.agent("ghost", 99), 9)
    sweep(project)
    with freeze_time(ago(-2)):
        assert kinds(sweep(project))[0] == "agent.closed timeout"


@pytest.mark.parametrize("kept", [slice(None), slice(2, None)], ids=["whole", "database alone"])
def test_a_stale_swarm_goes_to_quarantine_and_comes_back(project, kept):
    files = project.swarm(61)
    for path in set(files) - set(files[kept]):
        path.unlink()
    before = snapshot(project.state)
    [event] = sweep(project)
    assert (event["event"], event["mode"], snapshot(project.state)) == ("mode.expired", "swarm", {})
    omcd("undo", event["action_id"])
    assert (sweep(project), snapshot(project.state)) == ([], before)


def test_a_swarm_whose_log_grows_is_at_work(project):
    project.swarm(999)
    write(project.state / "swarm.db-wal", b"", 1)
    assert sweep(project) == []


def test_tasks_in_claude_codes_folder_count_for_a_team_that_the_state_names(project):
    for name in ("ours", "theirs"):
        for number in (1, 2, 3):
            task = {
                "id": number,
                "status": "pending",
                "owner": f"w{number}",
                "blockedBy": [number % 3 + 1],
            }
            write(claude_home() / "tasks" / name / f"{number}.json", task)
    project.mode("team", 0, team_name="ours")
    project.mode("team", 0, B, team_name="../tasks/theirs")
    [event] = sweep(project)
    assert (event["event"], event["team"], event["agents"]) == (
        "deadlock.detected",
        "ours",
        ["w1", "w2", "w3"],
    )


def test_reports_change_nothing_and_never_quote_a_secret(project):
    project.mode("autopilot", 0, prompt=f"use {KEY}")
    project.mode("pipeline", 0, B)
    project.mode("AUTOPILOT", 999, None)
    project.mode("cancel-signal", 0)
    project.task(1, claim={"token": B})
    write(claude_home() / "state" / "ralph-state.json", {"active": True}, 999)
    before = snapshot(project.state), snapshot(claude_home())
    events = {event["event"]: event for event in sweep(project)}
    assert events.keys() == {"mode.conflict", "mode.invalid", "state.secret", "state.misplaced"}
    assert (events["state.secret"]["key"], events["state.secret"]["kind"]) == (
        "prompt",
        "anthropic_key",
    )
    assert "project" not in events["state.misplaced"]
    assert (snapshot(project.state), snapshot(claude_home())) == before


def test_a_secret_never_reaches_omcds_own_files(project):
    project.mode("ralph", 99, prompt=KEY)
    project.agent("ghost", 99, agent_type=KEY)
    assert len(sweep(project)) == 4
    assert not any(KEY.encode() in content for content, _ in snapshot(data_folder()).values())


def test_an_incident_is_logged_once_and_cleared_once_but_printed_each_time(project):
    project.deadlock()
    assert kinds(sweep(project) + sweep(project)) == ["deadlock.detected cycle"] * 2
    project.task(1)
    sweep(project)
    assert sweep(project) == []
    assert kinds(audit_log()) == ["deadlock.detected cycle", "incident.cleared cycle"]


def test_a_failed_read_clears_nothing(project):
    task = project.deadlock()[0]
    tracking = project.agent("quiet", 6)
    sweep(project)
    originals = {path: path.read_bytes() for path in (task, tracking)}
    for path in originals:
        write(path, "{", 1)
    sweep(project)
    for path, content in originals.items():
        write(path, content)
    sweep(project)
    assert [e["incident"] for e in audit_log() if "incident" in e] == ["state.unreadable"] * 2
    assert len(audit_log()) == 6


def test_a_dry_run_writes_nothing_and_silences_nothing(project):
    project.agent("ghost", 11)
    project.deadlock()
    before = snapshot(project.path)
    planned = sweep(project, "--dry-run")
    assert snapshot(project.path) == before
    assert all(event["dry_run"] and "action_id" not in event for event in planned)
    assert planned[0]["message"].endswith("would close its record")
    sweep(project)
    assert kinds(event for event in audit_log() if not event["dry_run"]) == kinds(planned)


def test_only_named_projects_are_looked_at(project, home):
    other = Project(home / "other")
    other.agent("ghost", 99)
    other.register(B)
    assert sweep(project) == []
    assert "is not a folder" in omcd("sweep", project, home / "nowhere").refusal


def test_omcds_files_are_private_and_git_status_is_unchanged(project):
    project.agent("ghost", 99)
    project.mode("ralph", 99)
    before = project.git("status", "--porcelain", "-uall")
    sweep(project)
    assert project.git("status", "--porcelain", "-uall") == before
    assert {stat.S_IMODE(mode) for _, mode in snapshot(data_folder()).values()} == {0o600}
    assert stat.S_IMODE(data_folder().stat().st_mode) == 0o700
