"""The commands after a month of use, on real sessions. Figures are processor time unless named."""

import os
import re
import shutil
import sys
import uuid
from contextlib import ExitStack
from datetime import datetime

import psutil

from tests.benchmarks.corpora import ccusage, real_sessions
from tests.benchmarks.daemon import PATIENT, running
from tests.benchmarks.history import at_work
from tests.benchmarks.measuring import cpu_seconds, peak_mib, seconds, show
from tests.support.commands import OMCD
from tests.support.records import billed, call, costing, prompt, result
from tests.support.world import DAY, HOUR, Project, ago, scratch_environment, stamp, write

PROJECTS, SESSIONS, WORKERS, AT_WORK = 6, 140, 1500, 4
STATUS_LIBRARIES = "import msgspec, psutil, pydantic.main, rich.console, sqlite3, typer"
SWEEPS = 30
BUSY_LOOP = "sum(n * n for n in range(10_000_000))"
_TIME = re.compile(rb'(?<="timestamp":")[\d-]{10}T[\d:.]+Z')


def _moved(content, project, minutes):
    """A real transcript, as if it had been written in this project and had ended then."""
    times = _TIME.findall(content) or [stamp(0).encode()]
    shift = ago(minutes) - datetime.fromisoformat(max(times).decode())

    def shifted(found):
        moment = datetime.fromisoformat(found[0].decode()) + shift
        return f"{moment:%Y-%m-%dT%H:%M:%S.%f}"[:-3].encode() + b"Z"

    return re.sub(
        rb'"cwd":"[^"]*"', f'"cwd":"{project.path}"'.encode(), _TIME.sub(shifted, content)
    )


def _what_omc_leaves(project, session, minutes):
    """The files that OMC 5.5.0 leaves of a session with one agent, in about their sizes."""

    def filler(entries):
        entry = {"status": "complete", "updatedAt": stamp(minutes), "cwd": str(project.path)}
        return {f"step{n}": entry | {"digest": uuid.uuid4().hex * 2} for n in range(entries)}

    project.agent(f"a{session[:8]}", minutes, session, status="completed")
    project.end(minutes, session)
    for name, entries in (
        ("mission-state", 6),
        ("pre-tool-advisory-throttle", 2),
        ("hud-state", 1),
    ):
        write(project.folder(session) / f"{name}.json", filler(entries), minutes)
    write(project.state / f"agent-replay-{session}.jsonl", "{}\n", minutes)
    job = {"phase": "complete", "jobId": session, "actions": filler(40)}
    write(project.state / "session-end-jobs" / f"{session}.json", job, minutes)


def _add_history(projects, real):
    for number, (session, content) in enumerate(list(real.items())[:SESSIONS]):
        project, minutes = projects[number % PROJECTS], HOUR + number * 30 * DAY / SESSIONS
        write(project.transcripts / f"{session}.jsonl", _moved(content, project, minutes), minutes)
        _what_omc_leaves(project, session, minutes)
    for number in range(WORKERS):
        project, minutes = projects[number % PROJECTS], 10 + number * 30 * DAY / WORKERS
        session, step = str(uuid.uuid4()), billed(call("1", command="ls"), output_tokens=50)
        records = [prompt(f"Job {number}"), step, result("1", "file\n" * 200), costing(0.01)]
        project.transcript([r | {"entrypoint": "sdk-cli"} for r in records], minutes, session)
        _what_omc_leaves(project, session, minutes)


class Machine:
    """A home with six projects and four sessions at work."""

    def __init__(self, folder, stack):
        self._variables = scratch_environment(folder)
        self.enter()
        self.projects = [Project(folder / "code" / f"project{n}") for n in range(PROJECTS)]
        self.sessions = [at_work(project, stack)[1] for project in self.projects[:AT_WORK]]

    def enter(self):
        os.environ.update(self._variables)

    def runs(self, *command):
        patient = (f"OMCD_{name.upper()}={value}" for name, value in PATIENT.items())
        return ["env", *(f"{k}={v}" for k, v in self._variables.items()), *patient, *command]

    def omcd(self, *arguments):
        return self.runs(*OMCD, *arguments)


def _compare(what, ours, baseline, target=None):
    figure = f"{ours:.3f} s against {baseline:.3f} s, {ours / baseline:.2f}x"
    show(what, figure, target and f"at most {target}x", target and ours <= target * baseline)


def _periodic_sweeps(*machines):
    """The cost of a sweep on each machine, and of `status --short` on the last.

    The daemons run side by side at one rate, so that noise hits all alike.
    """
    with ExitStack() as stack:
        processes = []
        for machine in machines:
            machine.enter()
            daemon = stack.enter_context(running(sweep_interval="1s", **PATIENT))
            daemon.wait_for_children()
            daemon.wait_for_sweeps(5)
            processes.append(psutil.Process(daemon.process.pid))
        before = [sum(each.cpu_times()[:4]) for each in processes]
        daemon.wait_for_sweeps(SWEEPS)
        after = [sum(each.cpu_times()[:4]) for each in processes]
        taken = [(end - start) / SWEEPS for start, end in zip(before, after, strict=True)]
        return taken, cpu_seconds([*OMCD, "status", "--short"], [sys.executable, "-c", ""], runs=25)


def _whole_corpus(home, real, peer):
    os.environ.update(scratch_environment(home / "corpus"))
    project = Project(home / "corpus" / "api")
    for number, (session, content) in enumerate(real.items()):
        minutes = 2 * DAY + number * 20 * DAY / len(real)
        write(project.transcripts / f"{session}.jsonl", _moved(content, project, minutes), minutes)
    theirs, ours = [peer, "claude", "daily", "--offline"], [*OMCD, "report", "--since", "60d"]
    cold = ["sh", "-c", 'rm -f "$XDG_STATE_HOME"/omcd/usage.db*; exec "$@"', "sh", *ours]
    baseline, first, again = cpu_seconds(theirs, cold, ours)
    _compare(f"report of {len(real)} sessions, cold; ccusage", first, baseline, 2)
    _compare("the same, warm", again, baseline, 0.5)
    if shutil.which("taskset") and len(cores := sorted(os.sched_getaffinity(0))) > 1:
        two, one = (["taskset", "-c", ",".join(map(str, cores[:n]))] for n in (2, 1))
        # Two virtual cores may share one real one, so this shows the most that any pool could gain.
        loops = ["sh", "-c", '"$@" & "$@"; wait', "sh", sys.executable, "-c", BUSY_LOOP]
        times = seconds([*two, *cold], [*one, *cold], [*two, *loops], [*one, *loops])
        _compare("the cold report's wall time, on two cores; on one", *times[:2], 0.75)
        _compare("two busy loops, on two cores; on one", *times[2:])
    show("peak memory, cold; ccusage", f"{peak_mib(cold):.0f} MiB; {peak_mib(theirs):.0f} MiB")


def month(home):
    real, peer = real_sessions(home, "cli"), ccusage(home)
    with ExitStack() as stack:
        fresh, used = Machine(home / "fresh", stack), Machine(home / "used", stack)
        _add_history(used.projects, real)
        unswept = cpu_seconds(used.omcd("status"), fresh.omcd("status"))
        (bare_sweep, sweep), short = _periodic_sweeps(fresh, used)
        for command in ("status", "why"):
            lines = (m.omcd(command, *m.sessions[: command == "why"]) for m in (used, fresh))
            _compare(
                f"{command}, with a month; with no history", *cpu_seconds(*lines, runs=15), 1.5
            )
        _compare("status, with a month that was never swept", *unswept)
        yesterday = f"{ago(DAY):%Y%m%d}"
        theirs = used.runs(peer, "claude", "daily", "--offline", "--since", yesterday)
        day, bare_day, baseline = cpu_seconds(used.omcd("report"), fresh.omcd("report"), theirs)
        _compare("report of a day, with a month; with no history", day, bare_day, 2)
        _compare("the same; ccusage", day, baseline, 1)
        _whole_corpus(home, real, peer)
        _compare("a periodic sweep, with a month; with no history", sweep, bare_sweep, 3)
        _compare("status --short beside a daemon; an empty Python", *short, 5)
        imports = fresh.runs(sys.executable, "-c", STATUS_LIBRARIES)
        pair = cpu_seconds(fresh.omcd("status"), imports, runs=15)
        _compare("status with no history; importing its libraries", *pair, 2.5)
