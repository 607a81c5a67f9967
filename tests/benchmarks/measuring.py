"""Timing, and printing a figure beside its baseline and its target."""

import statistics
import subprocess
import sys
import time

from tests.support.world import Project, write

MIB = 1 << 20
FOUR_LIBRARIES = (
    "import structlog, watchdog.observers, apscheduler.schedulers.background, pydantic\n"
    "class Model(pydantic.BaseModel): field: int\n"
)
# Run by a small parent, since a child's peak memory starts from that of whoever forked it.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def seconds(command, runs=5):
    """The median wall time of a whole process."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def peak_mib(command):
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, *command])) / MIB


def percentile(values, percent):
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def show(what, figure, target=None, is_met=None):
    verdict = f"  [{'met' if is_met else 'MISSED'}: {target}]" if target else ""
    print(f"  {what:<52} {figure}{verdict}", flush=True)


def fleet(home, projects, sessions, *, with_transcripts=False):
    """Projects whose sessions each have three running agents and a mode, none of them stale."""
    made = []
    for number in range(projects):
        project = Project(home / "code" / f"project{number}", git=False)
        write(project.path / ".git" / "HEAD", "ref: refs/heads/main\n")
        for name in ("objects", "refs"):
            (project.path / ".git" / name).mkdir(exist_ok=True)
        for session in (f"{number:08}-1111-4111-8111-{n:012}" for n in range(sessions)):
            project.mode("ralph", 0, session, iteration=1)
            for agent in (f"a{session[-3:]}{n}" for n in range(3)):
                project.agent(agent, 0, session)
                if with_transcripts:
                    project.transcript(session=session, agent=agent)
            if with_transcripts:
                project.transcript(session=session)
        made.append(project)
    return made
