"""Timing, and printing a figure beside its baseline and its target."""

import resource
import statistics
import subprocess
import sys
import time
import uuid

from tests.support.world import Project, write

MIB = 1 << 20
FOUR_LIBRARIES = "import structlog, watchdog.observers, apscheduler.schedulers.background, msgspec"
# Run by a small parent, since a child's peak memory starts from that of whoever forked it.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024))
"""


def seconds(*commands, runs=7):
    """The median wall time of each whole process. They take turns, so that noise hits all alike."""
    times = [[] for _ in commands]
    for _ in range(runs):
        for command, taken in zip(commands, times, strict=True):
            started = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken) for taken in times]


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def cpu_seconds(*commands, runs=7):
    """As `seconds`, for processor time."""
    times = [[] for _ in commands]
    for _ in range(runs):
        for command, taken in zip(commands, times, strict=True):
            before = children_cpu()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            taken.append(children_cpu() - before)
    return [statistics.median(taken) for taken in times]


def peak_mib(command):
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, *command])) / MIB


def percentile(values, percent):
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def show(what, figure, target=None, is_met=None):
    verdict = f"  [{'met' if is_met else 'MISSED'}: {target}]" if target else ""
    print(f"  {what:<52} {figure}{verdict}", flush=True)


def fleet(folder, projects, sessions, *, with_transcripts=False):
    """Projects whose sessions each have three running agents and a mode, none of them stale."""
    made = []
    for number in range(projects):
        project = Project(folder / f"project{number}", git=False)
        write(project.path / ".git" / "HEAD", "ref: refs/heads/main\n")
        for name in ("objects", "refs"):
            (project.path / ".git" / name).mkdir(exist_ok=True)
        for session in (str(uuid.uuid4()) for _ in range(sessions)):
            project.mode("ralph", 0, session, iteration=1)
            for agent in (f"a{session[:8]}{n}" for n in range(3)):
                project.agent(agent, 0, session)
                if with_transcripts:
                    project.transcript(session=session, agent=agent)
            if with_transcripts:
                project.transcript(session=session)
        made.append(project)
    return made
