"""A first start on a project with a long history, and the recovery from a kill in the middle."""

import shutil
import socket
import subprocess
import sys
import threading
import time
from itertools import pairwise

from omcd.act.actor import Actor
from omcd.config.loading import load_settings
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.store.journal import Journal
from tests.benchmarks.measuring import seconds, show
from tests.support.commands import OMCD, Daemon, eventually
from tests.support.world import DAY, A, Project

SESSIONS = 2000
# Killed as it is about to log its first closing, when all of one file's actions are open.
KILLED_SWEEP = """
import os, sys
from omcd.cli.main import run
def die(event, arguments):
    if event == "os.remove" and str(arguments[0]).endswith(".json.lock"):
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
run(["sweep", sys.argv[1]])
"""


def _old_sessions(folder):
    project = Project(folder)
    for number in range(SESSIONS):
        project.agent(f"a{number}", 3 * DAY, f"s{number}")
        project.mode("ralph", 3 * DAY, f"s{number}")
        project.transcript(minutes=3 * DAY, session=f"s{number}")
    return project


def _listen(channel, pings):
    while (message := channel.recv(99)) != b"STOPPING=1":
        if message == b"WATCHDOG=1":
            pings.append(time.perf_counter())


def _beside_a_backlog(home):
    project, pings = _old_sessions(home / "api"), []
    project.register(minutes=5)
    project.mode("ralph", 0)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind(str(home / "notify"))
        threading.Thread(target=_listen, args=(channel, pings), daemon=True).start()
        # With so short a time, it pings in every round.
        prefix = ["env", f"NOTIFY_SOCKET={home / 'notify'}", "WATCHDOG_USEC=60000"]
        daemon = Daemon(project, prefix=prefix)
        daemon.wait_for("agent.closed")
        [stop] = seconds([*OMCD, "stop", A], runs=1)
        assert len(daemon.events("mode.expired")) < SESSIONS
        eventually(
            lambda: time.sleep(1) or len(daemon.events("mode.expired")) == SESSIONS, patience=5
        )
        daemon.stop()
    gap = max(later - earlier for earlier, later in pairwise(pings))
    show("the whole backlog", f"{pings[-1] - pings[0]:.0f} s")
    show("longest gap between watchdog pings", f"{gap:.2f} s", "far under 60 s", gap < 10)
    show("omcd stop, with its 2 s of checking", f"{stop:.2f} s", "at most 3 s", stop <= 3)


def _sigterm(home):
    project, times = _old_sessions(home / "web"), []
    for _ in range(5):
        daemon = Daemon(project)
        daemon.wait_for("agent.closed")
        started = time.perf_counter()
        daemon.stop()
        times.append(time.perf_counter() - started)
    show("SIGTERM to exit, worst of 5", f"{max(times):.2f} s", "at most 1 s", max(times) <= 1)


def _recovery(home, actions):
    project = Project(home / f"killed{actions}")
    for number in range(actions):
        project.agent(f"a{number}", 99)
    subprocess.run([sys.executable, "-c", KILLED_SWEEP, project], capture_output=True)
    with open_database() as database:
        journal, settings = Journal(database), load_settings()
        assert len(journal.unsettled()) == actions
        started = time.perf_counter()
        Actor(journal, Audit(), settings).recover()
        show(f"recovering {actions} open actions", f"{time.perf_counter() - started:.3f} s")


def _syncs(home):
    project, counts = Project(home / "synced"), home / "counts"
    for number in range(200):
        project.agent("a", 3 * DAY, f"s{number}")
        project.mode("ralph", 3 * DAY, f"s{number}")
    trace = ["strace", "-f", "-o", counts, "-e", "trace=fsync,fdatasync"]
    actions = subprocess.check_output([*trace, *OMCD, "sweep", "--json", project]).count(
        b"action_id"
    )
    show("syncs for each action", f"{counts.read_text().count('sync(') / actions:.1f}")


def backlog(home):
    if shutil.which("strace"):
        _syncs(home)
    # The first also pays for building the models. A slice leaves no more than 200 open.
    for actions in (1, 20, 200):
        _recovery(home, actions)
    _beside_a_backlog(home)
    _sigterm(home)
