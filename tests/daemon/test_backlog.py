"""A long backlog is worked off in slices, and the world may change between them."""

import signal

import pytest

from omcd.config.loading import load_settings
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.store.journal import Journal
from omcd.sweep.sweeper import sweep_once
from tests.support.commands import Daemon, audit_log, sweep
from tests.support.world import data_folder, read, waiting, write_settings


def expired():
    return [event for event in audit_log() if event["event"] == "mode.expired"]


def test_a_session_that_is_resumed_meanwhile_keeps_its_mode(project):
    for number in range(90):
        project.mode("ralph", 300, f"s{number:02}")
    last = project.mode("ralph", 100, "zz")

    def resume(event):
        if event["event"] == "mode.expired":
            project.register("zz", minutes=0)

    sweep_once([str(project.path)], load_settings(), Audit(resume), dry_run=False)
    assert (len(expired()), read(last)["active"]) == (90, True)


def daemon_in_a_backlog(project):
    for number in range(1500):
        project.mode("ralph", 300, f"s{number}")
    daemon = Daemon(project)
    daemon.wait_for("mode.expired")
    return daemon


@pytest.mark.slow
def test_sigterm_is_heeded_before_the_backlog_is_done(project):
    daemon = daemon_in_a_backlog(project)
    assert daemon.stop() == 0
    switched_off = [p for p in project.state.rglob("ralph-state.json") if not read(p)["active"]]
    assert len(switched_off) == len(expired()) < 1500


@pytest.mark.slow
def test_a_project_that_is_excluded_meanwhile_is_left_alone(project):
    for number in range(1500):
        project.mode("ralph", 300, f"s{number}")
    write_settings(f'projects = ["{project.path}"]')
    daemon = Daemon(sweep_interval="100ms")
    try:
        daemon.wait_for("mode.expired")
        write_settings(f'exclude = ["{project.path}"]')
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for("project.dropped")
        daemon.wait_for_sweeps(3)
    finally:
        daemon.stop()
    logged = [event["event"] for event in audit_log()]
    before_the_reload = logged[: logged.index("settings.reloaded")].count("mode.expired")
    assert len(expired()) == before_the_reload < 1500


def commits():
    """SQLite counts them in the file's header."""
    return int.from_bytes((data_folder() / "omcd.db").read_bytes()[24:28])


@pytest.mark.parametrize(("size", "expected"), [(1, 40), (10, 4)])
def test_a_group_of_changes_takes_two_commits(project, monkeypatch, size, expected):
    monkeypatch.setenv("OMCD_CHANGES_PER_COMMIT", str(size))
    project.mode("ralph", 0)
    sweep(project)
    for number in range(20):
        project.mode("ralph", 300, f"s{number}")
    before = commits()
    assert len(sweep(project)) == 20
    assert expected <= commits() - before <= expected + 2


def test_a_change_that_is_called_off_costs_the_others_of_its_group_nothing(project):
    modes = [project.mode("ralph", 300, f"s{number}") for number in range(3)]

    def revive(event):
        if event.get("session_id") == "s0":
            project.mode("ralph", 0, "s1")

    sweep_once([str(project.path)], load_settings(), Audit(revive), dry_run=False)
    assert [read(path)["active"] for path in modes] == [False, True, False]
    with open_database() as database:
        journalled = Journal(database).in_projects([f"{project.path}/.omc"])
    assert [(each.session_id, each.state) for each in journalled] == [
        ("s0", "done"),
        ("s2", "done"),
    ]


@pytest.mark.slow
def test_a_live_trouble_is_told_while_the_backlog_is_cleared(project):
    daemon = daemon_in_a_backlog(project)
    project.register(**waiting(9))
    daemon.wait_for("session.waiting")
    assert daemon.stop() == 0
    told = [event["event"] for event in audit_log()]
    assert told[: told.index("session.waiting")].count("mode.expired") < 1500
