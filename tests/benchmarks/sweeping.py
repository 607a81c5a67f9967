"""One-off commands, timed as whole processes."""

import os
import sys
import time

from omcd.model.facts import Task, Team
from tests.benchmarks.measuring import cpu_seconds, fleet, seconds, show
from tests.e2e.programs import MODULES
from tests.support import facts
from tests.support.commands import OMCD
from tests.support.world import Project, scratch_environment

READ_AND_PARSE = """
import json, os, sys
for project in sys.argv[1:]:
    for folder, _, names in os.walk(project + "/.omc/state"):
        for name in names:
            with open(os.path.join(folder, name)) as file:
                json.load(file)
"""
OMC_CLEANUP = """
import { readdirSync } from "fs";
const { cleanupStaleAgents } = await import(process.argv[1]);
for (const project of process.argv.slice(2))
    for (const session of readdirSync(project + "/.omc/state/sessions"))
        cleanupStaleAgents(project, session);
"""
# So that nothing goes stale while the benchmark runs.
PATIENT = ["env", "OMCD_AGENT_STALE_THRESHOLD=50m", "OMCD_AGENT_TERMINATE_THRESHOLD=55m"]


def _sweep_of(folder, size, **options):
    """A fleet in a home of its own, and the command that sweeps it."""
    variables = scratch_environment(folder)
    os.environ.update(variables)
    projects = fleet(folder, size, 10, **options)
    own_home = (f"{name}={value}" for name, value in variables.items())
    return projects, [*PATIENT, *own_home, *OMCD, "sweep", *projects]


def sweep(home):
    projects, plain = _sweep_of(home / "plain", 200)
    module = (MODULES / "omc5" / "dist" / "hooks" / "subagent-tracker" / "index.js").as_uri()
    node = ["env", "-i", f"PATH={os.environ['PATH']}", f"HOME={home}", "node"]
    ours, large, evidenced, script, omc = seconds(
        plain,
        _sweep_of(home / "large", 2000)[1],
        _sweep_of(home / "seen", 200, with_transcripts=True)[1],
        [sys.executable, "-c", READ_AND_PARSE, *projects],
        [*node, "--input-type=module", "-e", OMC_CLEANUP, module, *projects],
    )
    assert not list(home.glob("*/.state/omcd/audit.jsonl"))
    show("omcd sweep, 200 projects x 10 sessions", f"{ours:.2f} s")
    figure = f"{script:.2f} s; omcd takes {ours / script:.1f}x"
    show("a script that reads and parses the files", figure, "at most 4x", ours <= 4 * script)
    figure = f"{omc:.2f} s; omcd is {omc / ours:.1f}x faster"
    show("OMC's cleanupStaleAgents", figure, "8x", omc >= 8 * ours)
    figure = f"{large:.2f} s, {large / ours:.1f}x"
    show("ten times the projects", figure, "at most 11x", large <= 11 * ours)
    show("200 x 10, with 8,000 transcripts as well", f"{evidenced:.2f} s")


def start(_home):
    flags = "--version", "--help"
    for flag, taken in zip(flags, cpu_seconds(*([*OMCD, f] for f in flags), runs=15), strict=True):
        show(f"processor time of omcd {flag}", f"{taken:.2f} s", "at most 0.15 s", taken <= 0.15)


def deadlock(home):
    size = 10_000
    for shape, first in (("chain", ()), ("cycle", (str(size - 1),))):
        tasks = [
            Task(str(n), "pending", f"w{n}", (str(n - 1),) if n else first) for n in range(size)
        ]
        project = facts.project(teams=(Team("demo", "/demo", tuple(tasks), changed_at=facts.NOW),))
        started = time.perf_counter()
        assert len(facts.verdicts(project)) == len(first)
        taken = time.perf_counter() - started
        show(f"the rule, 10,000 tasks in one {shape}", f"{taken:.2f} s", "at most 1 s", taken <= 1)
    on_disk = Project(home / "api")
    for number in range(size):
        on_disk.task(number, (number + 1) % size)
    show(
        "omcd sweep over that cycle's 10,000 files",
        f"{seconds([*OMCD, 'sweep', on_disk])[0]:.2f} s",
    )
