"""The daemon and `status` beside a month of history, which is what a heavy user has."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack

import psutil

from tests.benchmarks.daemon import (
    IDLE_SECONDS,
    PATIENT,
    every_feature_on,
    memory_after_60_sweeps,
    running,
)
from tests.benchmarks.measuring import cpu_seconds, seconds, show
from tests.support import codex
from tests.support.commands import OMCD, eventually
from tests.support.records import billed, call, costing, prompt
from tests.support.terminal import Terminal
from tests.support.world import DAY, HOUR, Project, ago, jsonl, scratch_environment, write

# A session at work, as seen from outside. OMC's hooks also rewrite a bookkeeping file.
WORKER = """
import sys, time
transcript, replay, bookkeeping, line = sys.argv[1:]
due = time.monotonic()
for step in range(10**9):
    for path in (transcript, replay):
        with open(path, "a") as file:
            print(line.replace("STEP", str(step)), file=file)
    if step % 10 == 0:
        with open(bookkeeping, "w") as file:
            file.write('{"updatedAt": %f}' % due)
    due += 0.05
    time.sleep(max(0, due - time.monotonic()))
"""


def old_sessions(project, number, agents=3):
    """Sessions of the last 30 days. All still have their OMC state, which is the worst case."""
    for index in range(number):
        session, minutes = str(uuid.uuid4()), 2 * HOUR + index * 29 * DAY / number
        project.transcript([prompt("Go"), costing(0.5)], minutes, session)
        for name in (f"a{session[:8]}{n}" for n in range(agents)):
            project.transcript([prompt("Brief"), costing(0.1)], minutes, session, name)
            project.meta(name, minutes, session, finished=True)
            project.agent(name, minutes % (6 * DAY), session, status="completed")
        write(project.state / f"agent-replay-{session}.jsonl", "{}\n", minutes % (6 * DAY))
        write(project.folder(session) / "hud-state.json", {}, minutes % (6 * DAY))


def month(home, sessions=5000):
    """25 projects. With three agents to a session, these have 30,000 subagent files."""
    projects = [Project(home / "code" / f"project{number}") for number in range(25)]
    for project in projects:
        old_sessions(project, sessions // len(projects))
    return projects


def at_work(project, stack):
    process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
    session = str(uuid.uuid4())
    project.register(session, process.pid, minutes=5)
    project.mode("ralph", 0, session, iteration=1)
    project.agent(f"a{process.pid}", 0, session)
    project.transcript([call("1")], session=session, agent=f"a{process.pid}")
    return process, session, project.transcript([prompt("Go")], session=session)


def _own_home(folder):
    os.environ.update(scratch_environment(folder))
    os.chdir(folder)
    return folder


def _share_of_a_core(daemon, duration):
    """With its children."""
    process = psutil.Process(daemon.process.pid)
    before = sum(process.cpu_times()[:4])
    time.sleep(duration)
    return 100 * (sum(process.cpu_times()[:4]) - before) / duration


def _beside_a_writer(folder, sessions):
    project = Project(_own_home(folder) / "api")
    old_sessions(project, sessions)
    with ExitStack() as stack:
        _, session, transcript = at_work(project, stack)
        line = json.dumps(
            billed(call("cSTEP", message_id="mSTEP", command="step STEP"), output_tokens=1)
        )
        paths = (
            project.state / f"agent-replay-{session}.jsonl",
            project.folder(session) / "hud-state.json",
        )
        writer = subprocess.Popen([sys.executable, "-c", WORKER, transcript, *paths, line])
        stack.callback(writer.kill)
        daemon = stack.enter_context(running(**PATIENT))
        daemon.wait_for_children()
        time.sleep(5)
        return _share_of_a_core(daemon, 120)


CODEX_WORKER = """
import sys, time
rollout, step = sys.argv[1:]
for number in range(10**9):
    with open(rollout, "a") as file:
        file.write(step.replace("STEP", str(number)))
    time.sleep(0.2)
"""


def _beside_codex(folder, rollouts):
    project = Project(_own_home(folder) / "api")
    for number in range(rollouts):
        age = 2 * DAY + number * 200 * DAY / rollouts
        records = [*codex.turn(), codex.bill(900), *codex.done()]
        path = codex.rollout(project, records, age, thread=str(uuid.uuid4()), source="cli")
        day = ago(age)
        name = path.name.replace("2026-03-01", f"{day:%Y-%m-%d}")
        os.renames(path, codex.codex_home() / f"sessions/{day:%Y/%m/%d}" / name)
    path = codex.rollout(project, codex.turn())
    path = path.rename(path.with_name(path.name.replace("2026-03-01", f"{ago(0):%Y-%m-%d}")))
    step = jsonl({"ordinal": 9} | each for each in codex.runs("step STEP", text="STEP"))
    with ExitStack() as stack:
        stack.enter_context(codex.held())
        writer = subprocess.Popen([sys.executable, "-c", CODEX_WORKER, path, step])
        stack.callback(writer.kill)
        daemon = stack.enter_context(running(**PATIENT))
        daemon.wait_for_children()
        time.sleep(5)
        return _share_of_a_core(daemon, 120)


def busy(home):
    bare, used = (_beside_codex(home / f"codex{number}", number) for number in (0, 2000))
    show("one Codex session at work, with no history", f"{bare:.2f}% of a core")
    show("beside 2,000 old rollouts", f"{used:.2f}% of a core", "at most 1.5%", used <= 1.5)
    few, many = (_beside_a_writer(home / str(sessions), sessions) for sessions in (100, 1000))
    show("one session at work, beside 100 old ones", f"{few:.2f}% of a core")
    figure = f"{many:.2f}% of a core, {many / few:.1f}x"
    show("beside 1,000", figure, "at most 1.5%", many <= 1.5)


def inactive(home):
    old_sessions(Project(home / "api"), 1000)
    share = _idle_share()
    show("idle beside 1,000 old sessions", f"{share:.2f}% of a core", "at most 0.5%", share <= 0.5)


def _with_worktrees(folder, number):
    project = Project(_own_home(folder) / "api")
    project.commit({"README": ""})
    for name in range(number):
        place = project.path / ".claude" / "worktrees" / f"w{name}"
        project.git("worktree", "add", "--quiet", place)
        old_sessions(Project(place, git=False), 1)
    return ["env", *(f"{k}={v}" for k, v in scratch_environment(folder).items()), *OMCD, "status"]


def worktrees(home):
    commands = [_with_worktrees(home / str(number), number) for number in (30, 300)]
    os.chdir(home)
    few, many = cpu_seconds(*commands)
    figure = f"{few:.2f} s; {many:.2f} s, {many / few:.1f}x"
    show("status with 30 worktrees; with 300", figure, "at most 2.5x", many <= 2.5 * few)
    _with_worktrees(home / "150", 150)
    share = _idle_share()
    show("an idle daemon with 150", f"{share:.2f}% of a core", "at most 0.2%", share <= 0.2)


def _idle_share():
    with running(**PATIENT) as daemon:
        time.sleep(65)
        return _share_of_a_core(daemon, IDLE_SECONDS)


def _until_watch_shows(project, process, session):
    delays = []
    with Terminal("status", "--watch") as terminal:
        for number in range(10):
            eventually(lambda: "3 working" in terminal.text and "needs you" not in terminal.text)
            time.sleep(number / 7)
            project.register(session, process.pid, status="waiting", waitingFor="permission prompt")
            asked = time.perf_counter()
            terminal.wait_for("1 needs you")
            delays.append(time.perf_counter() - asked)
            project.register(session, process.pid)
    return max(delays)


def history(home):
    projects = month(home)
    with ExitStack() as stack:
        sessions = [at_work(project, stack) for project in projects[:3]]
        [taken] = seconds([*OMCD, "status"])
        show("omcd status", f"{taken:.2f} s", "at most 0.5 s", taken <= 0.5)
        delay = _until_watch_shows(projects[0], *sessions[0][:2])
        show(
            "a prompt until status --watch shows it, worst of 10",
            f"{delay:.2f} s",
            "at most 1 s",
            delay <= 1,
        )
        with every_feature_on(home) as daemon:
            memory = memory_after_60_sweeps(daemon)
            [short] = seconds([*OMCD, "status", "--short"])
        show("status --short beside the daemon", f"{short:.3f} s", "at most 0.1 s", short <= 0.1)
        show(
            "memory after 60 sweeps, every feature on",
            f"{memory:.1f} MiB",
            "at most 100 MiB",
            memory <= 100,
        )
        show("an idle daemon", f"{_idle_share():.2f}% of a core")
