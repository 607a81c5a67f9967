"""Crashes and broken surroundings: a clear event, nothing unjournaled, and recovery."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest
from freezegun import freeze_time

from tests.support.commands import audit_log, kinds, omcd, omcd_process, sweep
from tests.support.crashes import crashes
from tests.support.isolation import is_inside, unprivileged
from tests.support.world import DAY, A, B, Project, data_folder, snapshot, write

TROUBLE = {
    "flat agents": lambda p: [p.agent(name, 99, None) for name in ("a1", "a2")],
    "agent": lambda p: p.agent("a1", 99),
    "mode": lambda p: p.mode("ralph", 99),
    "swarm": lambda p: p.swarm(99),
    "a group": lambda p: [p.agent("a1", 99), p.mode("ralph", 99), p.mode("ralph", 99, B)],
    "leftovers": lambda p: [p.agent("a1", 8 * DAY, s, status="completed") for s in (A, B)],
}


def logged(name=None):
    events = [event for event in audit_log() if "action_id" in event]
    return [e["action_id"] for e in events if (e["event"] == "action.undone") == (name == "undone")]


def upstreams_files(project):
    files = snapshot(project.state)
    return {
        name: file for name, file in files.items() if "lock" not in name and ".omcd-" not in name
    }


def assert_whole(project, old, new):
    for name, file in upstreams_files(project).items():
        assert file in (old.get(name), new.get(name))


@pytest.mark.parametrize("trouble", TROUBLE)
@freeze_time("2026-03-01")
def test_sigkill_at_every_step_of_an_action(project, home, trouble):
    TROUBLE[trouble](project)
    old = snapshot(project.state)
    seen = []
    for _ in crashes(home, "sweep", project):
        seen.append(upstreams_files(project))
        sweep(project)
        new = snapshot(project.state)
        assert new == upstreams_files(project), "a lock or temp file is left"
        assert all(file in (old.get(name), new.get(name)) for name, file in seen[-1].items())
        assert len(logged()) == len(set(logged()))
        assert [omcd("undo", action_id).code for action_id in logged()] == [0] * len(logged())
        assert snapshot(project.state) == old
    assert (seen[0], seen[-1]) == (old, snapshot(project.state))


@pytest.mark.slow
def test_tidying_that_was_cut_short_counts_only_the_files_that_it_took(project, home):
    TROUBLE["leftovers"](project)
    counts = set()
    for _ in crashes(home, "sweep", project):
        sweep(project)
        [event] = [event for event in audit_log() if event["event"] == "state.pruned"]
        assert event["files"] == 2 - len(snapshot(project.state))
        assert ("1 stayed" in event["message"]) == (event["files"] == 1)
        counts.add(event["files"])
    assert counts == {1, 2}


@pytest.mark.parametrize("trouble", sorted(TROUBLE.keys() - {"a group"}))
def test_sigkill_at_every_step_of_an_undo(project, home, trouble):
    TROUBLE[trouble](project)
    old = snapshot(project.state)
    *others, action_id = [event["action_id"] for event in sweep(project)]
    for other in others:
        omcd("undo", other)
    new = snapshot(project.state)
    for _ in crashes(home, "undo", action_id):
        assert_whole(project, old, new)
        sweep(project)
        is_undone = action_id in logged("undone")
        assert snapshot(project.state) == (old if is_undone else new)
        assert omcd("undo", action_id).code == (2 if is_undone else 0)
        assert (snapshot(project.state), logged("undone").count(action_id)) == (old, 1)


def test_sigkill_at_every_step_of_a_stop(project, home):
    project.register()
    for name in ("ralph", "ultrawork"):
        project.mode(name, 1)
    old = snapshot(project.state)
    for _ in crashes(home, "stop", A):
        sweep(project)
        assert [omcd("undo", action_id).code for action_id in logged()] == [0] * len(logged())
        assert snapshot(project.state) == old


def fill(folder):
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    return folder / "filler"


def small_disk(folder):
    assert is_inside()
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True)
    return folder


@pytest.mark.isolated
def test_a_full_disk_allows_no_action_until_there_is_room(project, start_daemon):
    small_disk(data_folder().parent)
    daemon = start_daemon(project, sweep_interval="200ms")
    filler = fill(data_folder())
    project.agent("ghost", 99)
    assert "full" in daemon.wait_for("sweep.failed")["message"]
    daemon.wait_for_sweeps()
    assert project.statuses() == {"ghost": "running"}
    filler.unlink()
    daemon.wait_for("sweep.recovered")
    assert omcd("undo", daemon.wait_for("agent.closed")["action_id"]).code == 0
    assert kinds(audit_log()).count("agent.closed timeout") == 1


@pytest.mark.isolated
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_project_that_cannot_be_written_stops_no_other(project, home, start_daemon, fault):
    bad = Project(small_disk(home / "a-bad-one"), git=False)
    for each in (bad, project):
        each.agent("ghost", 99)
    before = snapshot(bad.state)
    remount = ["mount", "-o", "remount,ro", bad.path]
    fill(bad.path) if fault == "full" else subprocess.run(remount, check=True)
    daemon = start_daemon(bad, project, sweep_interval="200ms")
    daemon.wait_for_sweeps()
    [failure] = daemon.events("action.failed")
    assert ("No space" if fault == "full" else "Read-only") in failure["message"]
    assert (snapshot(bad.state), project.statuses()) == (before, {"ghost": "failed"})
    subprocess.run(["mount", "-o", "remount,rw,size=2m", bad.path], check=True)
    daemon.wait_for("agent.closed", project=str(bad.path))


@pytest.mark.parametrize("denied", ["", ".omc", ".omc/state", f".omc/state/sessions/{A}"])
def test_a_denied_project_is_reported_and_recovers(project, home, start_daemon, denied):
    bad = Project(home / "a-bad-one")
    for each in (bad, project):
        each.agent("ghost", 99)
    (bad.path / denied).chmod(0)
    daemon = start_daemon(bad, project, prefix=unprivileged(), sweep_interval="200ms")
    daemon.wait_for("state.unreadable", reason="denied")
    daemon.wait_for("agent.closed", project=str(project.path))
    (bad.path / denied).chmod(0o755)
    daemon.wait_for("agent.closed", project=str(bad.path))
    daemon.wait_for("incident.cleared")


def test_a_named_project_may_be_deleted_and_come_back(project, start_daemon):
    project.deadlock()
    daemon = start_daemon(project, sweep_interval="200ms")
    shutil.rmtree(project.path)
    daemon.wait_for("incident.cleared")
    Project(project.path).agent("ghost", 99)
    assert daemon.wait_for("agent.closed")


def run_sql(statement):
    with closing(sqlite3.connect(data_folder() / "omcd.db")) as database, database:
        database.execute(statement)


DAMAGE = {
    "overwritten": lambda path: write(path, b"not a database" * 100),
    "truncated": lambda path: os.truncate(path, 5000),
    "a row is garbage": lambda _: run_sql("UPDATE incidents SET body = '{'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_kept_and_replaced_without_a_restart(project, start_daemon, damage):
    project.deadlock()
    daemon = start_daemon(project, sweep_interval="1d")
    DAMAGE[damage](data_folder() / "omcd.db")
    damaged = (data_folder() / "omcd.db").read_bytes()
    project.agent("ghost", 99)
    assert (data_folder() / daemon.wait_for("store.damaged")["path"]).read_bytes() == damaged
    assert omcd("undo", daemon.wait_for("agent.closed")["action_id"]).code == 0


@pytest.mark.parametrize("statement", ["DROP TABLE actions", "ALTER TABLE incidents DROP body"])
def test_a_missing_table_or_column_is_a_bug_and_the_database_stays(project, statement):
    project.agent("ghost", 99)
    sweep(project)
    run_sql(statement)
    before = (data_folder() / "omcd.db").read_bytes()
    outcome = omcd("sweep", project)
    assert (outcome.code, "a bug in omcd" in outcome.err) == (1, True)
    assert [path.read_bytes() for path in data_folder().glob("omcd.db*")] == [before]


def test_a_database_from_a_newer_omcd_is_refused_and_left(project):
    sweep(project)
    run_sql("PRAGMA user_version = 99")
    project.agent("ghost", 99)
    assert "newer omcd" in omcd("sweep", project).refusal
    assert project.statuses() == {"ghost": "running"}


def test_a_data_folder_that_cannot_be_made_fails_the_sweep(project):
    write(data_folder(), "a file")
    project.agent("ghost", 99)
    outcome = omcd_process("sweep", project)
    assert (outcome.code, len(outcome.err.splitlines())) == (1, 1)
    assert project.statuses() == {"ghost": "running"}


def test_a_torn_audit_line_does_not_take_the_next_with_it(project):
    write(data_folder() / "audit.jsonl", '{"timestamp": "2026')
    project.agent("ghost", 99)
    assert sweep(project) == omcd("log", "--json").records
