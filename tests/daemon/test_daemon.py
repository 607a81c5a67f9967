"""The real `omcd run`, in a process of its own."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.commands import OMCD, audit_log, eventually, kinds, omcd, omcd_process, sweep
from tests.support.isolation import require
from tests.support.world import A, B, Project, data_folder, snapshot, write, write_settings

# With this, only a file event can wake the daemon.
NEVER = {"sweep_interval": "1d"}


def test_a_state_folder_is_watched_before_it_exists_and_after_it_is_made_again(
    project, start_daemon
):
    daemon = start_daemon(project, **NEVER)
    for number, doomed in enumerate([project.state, project.state.parent, project.state]):
        project.agent(f"ghost-{number}", 99)
        daemon.wait_for("agent.closed", agent_id=f"ghost-{number}")
        project.agent(f"later-{number}", 99, B)
        daemon.wait_for("agent.closed", agent_id=f"later-{number}")
        shutil.rmtree(doomed)


def test_a_lost_event_is_made_good_by_the_periodic_sweep(project, home, start_daemon):
    project.state.mkdir(parents=True)
    daemon = start_daemon(project, sweep_interval="200ms")
    # The watch follows the renamed folder, and never hears of the new one.
    project.path.rename(home / "renamed")
    Project(project.path).agent("ghost", 99)
    assert daemon.wait_for("agent.closed")["agent_id"] == "ghost"


def test_projects_past_the_watch_limit_are_swept_all_the_same(home, start_daemon):
    projects = [Project(home / name) for name in "abc"]
    daemon = start_daemon(*projects, max_watches=1, sweep_interval="200ms")
    for each in projects:
        each.agent("ghost", 99)
        assert daemon.wait_for("agent.closed", project=str(each.path))


def test_a_threshold_is_acted_on_with_no_file_event_and_no_sweep(project, start_daemon):
    project.agent("a1", 9.95)
    assert start_daemon(project, **NEVER).wait_for("agent.closed")["reason"] == "timeout"


def test_a_deferred_action_is_tried_again(project, start_daemon):
    lock = write(project.agent("ghost", 99).with_suffix(".json.lock"), {"pid": os.getpid()})
    daemon = start_daemon(project, retry_delay="100ms", **NEVER)
    daemon.wait_for("action.deferred")
    lock.unlink()
    assert daemon.wait_for("agent.closed")


def test_an_idle_daemon_logs_nothing_and_ends_cleanly(project, start_daemon):
    project.agent("a1", 0)
    daemon = start_daemon(project, sweep_interval="100ms")
    daemon.wait_for_sweeps(3)
    assert daemon.stop() == 0
    assert kinds(audit_log()) == ["daemon.started", "daemon.stopped"]


def test_a_second_daemon_exits_2_and_names_the_first(project, start_daemon):
    first = start_daemon(project)
    assert f"pid {first.process.pid}" in omcd_process("run", project).refusal
    first.process.kill()
    first.process.wait()
    assert start_daemon(project).stop() == 0


def test_sighup_takes_good_settings_and_keeps_the_old_over_bad(project, start_daemon):
    write_settings('stale_marker_threshold = "30m"')
    daemon = start_daemon(project, **NEVER)
    write_settings("stale_marker_threshold = 5")
    daemon.process.send_signal(signal.SIGHUP)
    assert "stale_marker_threshold" in daemon.wait_for("settings.rejected")["message"]
    project.mode("team", 20, B)
    project.mode("ralph", 40)
    daemon.wait_for("mode.expired", session_id=A)
    assert daemon.events("mode.expired", session_id=B) == []
    write_settings('stale_marker_threshold = "10m"')
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("mode.expired", session_id=B)


def test_a_dry_run_reports_once_and_changes_nothing(project, start_daemon):
    project.agent("ghost", 99)
    before = snapshot(project.path)
    daemon = start_daemon(project, "--dry-run", sweep_interval="100ms")
    daemon.wait_for_sweeps(3)
    assert (len(daemon.events("agent.closed", dry_run=True)), snapshot(project.path)) == (1, before)


def test_sweeps_beside_a_daemon_close_each_ghost_once(project, start_daemon):
    daemon = start_daemon(project, sweep_interval="100ms", write_debounce="0s")
    for number in range(20):
        project.agent(f"ghost-{number}", 99, f"session-{number}")
        sweep(project)
    daemon.stop()
    closed = [event["agent_id"] for event in audit_log() if event["event"] == "agent.closed"]
    assert sorted(closed) == sorted(f"ghost-{number}" for number in range(20))


def test_new_projects_are_picked_up_and_deleted_ones_dropped(home, start_daemon):
    daemon = start_daemon(sweep_interval="300ms")
    project = Project(home / "new")
    project.register()
    project.deadlock()
    daemon.wait_for("project.added", project=str(project.path))
    daemon.wait_for("deadlock.detected")
    shutil.rmtree(project.path)
    daemon.wait_for("project.dropped", project=str(project.path))
    daemon.wait_for("incident.cleared")


def test_a_new_session_is_noticed_without_a_sweep(home, start_daemon):
    daemon = start_daemon(**NEVER)
    project = Project(home / "new")
    project.register()
    assert daemon.wait_for("project.added")["project"] == str(project.path)


def test_the_log_is_rotated_by_rename_and_tail_follows_it(project, monkeypatch):
    monkeypatch.setenv("OMCD_AUDIT_MAX_BYTES", "1")
    monkeypatch.setenv("OMCD_AUDIT_BACKUPS", "2")
    project.agent("ghost-0", 99)
    sweep(project)
    seen, command = project.path / "seen", ["tail", "-F", data_folder() / "audit.jsonl"]
    with seen.open("wb") as file, subprocess.Popen(command, stdout=file) as tail:
        try:
            for number in range(1, 5):
                eventually(lambda lines=number: seen.read_text().count("\n") == lines)
                project.agent(f"ghost-{number}", 99)
                sweep(project)
        finally:
            tail.kill()
    logged = omcd("log", "--json").records
    assert [event["agent_id"] for event in logged] == ["ghost-2", "ghost-3", "ghost-4"]


def test_under_journald_each_event_is_one_line_with_its_priority(project, home, monkeypatch):
    project.deadlock()
    with (home / "journal").open("wb") as journal:
        status = os.fstat(journal.fileno())
        monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
        subprocess.run([*OMCD, "sweep", project], stdout=journal, stderr=journal, check=True)
    [line] = (home / "journal").read_text().splitlines()
    assert line.startswith("<3>deadlock.detected: team demo")


def test_a_closed_pipe_does_not_stop_a_sweep(project):
    project.agent("ghost", 99)
    project.agent("other", 99, B)
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run([*OMCD, "sweep", project], stdout=writing, stderr=subprocess.DEVNULL)
    os.close(writing)
    assert kinds(audit_log()) == ["agent.closed timeout"] * 2


@pytest.mark.parametrize("limit", ["max_inotify_watches", "max_inotify_instances"])
def test_an_exhausted_inotify_limit_is_named_and_survived(project, start_daemon, limit):
    require(shutil.which("nsenter"), "needs nsenter")
    # In a user namespace of its own, the limit binds nothing but this daemon.
    setting = f"/proc/sys/user/{limit}"
    prefix = ["unshare", "--map-root-user", "sh", "-c", f'echo 0 > {setting} && exec "$@"', "sh"]
    require(not subprocess.run([*prefix, "true"]).returncode, "needs user namespaces")
    daemon = start_daemon(project, prefix=prefix, sweep_interval="200ms")
    project.agent("ghost", 99)
    daemon.wait_for("agent.closed")
    daemon.wait_for_sweeps(1)
    process = psutil.Process(daemon.process.pid)
    threads = process.num_threads()
    daemon.wait_for_sweeps(5)
    [event] = daemon.events("watch.failed")
    assert ("inotify" in event["message"], process.num_threads()) == (True, threads)
    enter = ["nsenter", "--user", "--preserve-credentials", f"--target={process.pid}"]
    subprocess.run([*enter, "sh", "-c", f"echo 100 > {setting}"], check=True)
    eventually(lambda: process.num_threads() > threads, "the watch to be made")


def test_a_state_folder_that_is_a_link_gets_no_watch(project, home, start_daemon):
    (home / "huge").mkdir()
    project.state.parent.mkdir()
    project.state.symlink_to(home / "huge")
    require(sys.platform == "linux", "reads /proc")
    descriptors = Path(f"/proc/{start_daemon(project).process.pid}/fdinfo").iterdir()
    watched = f"ino:{(home / 'huge').stat().st_ino:x} "
    found = subprocess.run(["grep", "-s", watched, *descriptors], capture_output=True)
    assert found.stdout == b""
