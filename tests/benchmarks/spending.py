"""`omcd report` beside an earlier commit, long sessions, and the idle hook."""

import json
import os
import random
import statistics
import subprocess
import sys
import uuid
from contextlib import ExitStack

from tests.benchmarks.corpora import REAL_ENVIRONMENT
from tests.benchmarks.measuring import children_cpu, cpu_seconds, peak_mib, show
from tests.support.commands import OMCD
from tests.support.records import billed, call, prompt, reply, result
from tests.support.world import (
    DAY,
    REPOSITORY,
    Project,
    claude_home,
    jsonl,
    read,
    scratch_environment,
    stamp,
)

SESSIONS = 273
WORDS = ["the", "file", "test", "error", "return", "func", "value", "into", '"key":', "\n\t"]


def _session(chance, number):
    """Shaped like public sessions: 70 replies of two records, and 28% of the bytes on those."""

    def text(size):
        return " ".join(chance.choices(WORDS, k=size // 5 * 9 // 10))

    records = [prompt(text(200))]
    for step in range(70):
        usage = {"input_tokens": 3, "output_tokens": 90, "cache_read_input_tokens": 88_000}
        usage |= {"cache_creation_input_tokens": 4000, "service_tier": "standard"}
        usage |= {
            "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 4000}
        }
        key, when = f"{number}-{step}", {"timestamp": stamp(20 * DAY - number * 6 - step / 2)}
        parts = reply(text(1900), message_id=key), call(key, message_id=key, command=text(1900))
        turn = [billed(part | {"requestId": key}, "claude-opus-4-6", **usage) for part in parts]
        turn += [{"type": "progress", "data": {"output": text(900)}}] * 2
        turn += [result(key, text(5000), toolUseResult={"stdout": text(5000)})]
        records += [record | when | {"version": "2.1.42"} for record in turn]
    return records


def _generate(project, numbers):
    chance = random.Random(0)
    for number in numbers:
        project.transcript(
            _session(chance, number), DAY, str(uuid.UUID(int=chance.getrandbits(128) + number))
        )


def _first_report(source, state):
    variables = os.environ | {"PYTHONPATH": str(source), "XDG_STATE_HOME": str(state)}
    command = ["taskset", "--cpu-list", "0", *OMCD, "report", "--since", "30d"]
    return subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)


def slowdown(home):
    """The first `report`, beside that of the commit in AGAINST.

    The two share one core at one time, so that a noisy machine slows both alike.
    """
    commit = REAL_ENVIRONMENT.get("AGAINST", "HEAD")
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=REPOSITORY)
    subprocess.run(["tar", "x"], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "src"], check=True)
    _generate(Project(home / "api"), range(SESSIONS))
    ratios = []
    for turn in range(5):
        sources = enumerate((home / "src", REPOSITORY / "src"))
        runs = [_first_report(source, home / f"state{turn}-{side}") for side, source in sources]
        then, now = (os.wait4(run.pid, 0) for run in runs)
        assert then[1] == now[1] == 0
        ratios.append(sum(now[2][:2]) / sum(then[2][:2]))
    ratio = statistics.median(ratios)
    figure = f"{ratio:.2f}x, from {min(ratios):.2f} to {max(ratios):.2f}"
    show(f"report, cold, against {commit}", figure, "at most 1.1x", ratio <= 1.1)


def hook(_home):
    subprocess.run([*OMCD, "hook", "install", "--quota"], check=True, stdout=subprocess.DEVNULL)
    settings = read(claude_home() / "settings.json")
    [group], wrapper = settings["hooks"]["PreToolUse"], settings["statusLine"]
    given = {"session_id": "s", "other": "x" * 2000, "rate_limits": {"seven_day": {}}}
    variables = {"CLAUDE_PID": "1", "PATH": os.defpath, "HOME": os.environ["HOME"]}
    for name, entry, target in (
        ("the idle brake", group["hooks"][0], 3),
        ("the wrapper", wrapper, 10),
    ):
        before, calls = children_cpu(), 1000
        for _ in range(calls):
            command = ["sh", "-c", entry["command"]]
            subprocess.run(command, input=json.dumps(given).encode(), check=True, env=variables)
        each = 1000 * (children_cpu() - before) / calls
        show(f"processor time of {name}", f"{each:.2f} ms", f"at most {target} ms", each <= target)


def _live_session(folder, sessions, stack):
    """One transcript as long as that many sessions, with ten hung agents. It is read once."""
    os.environ.update(scratch_environment(folder))
    project, chance = Project(folder / "api"), random.Random(0)
    project.register(pid=stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE)).pid)
    path = project.transcript([prompt("Go")])
    with path.open("a") as file:
        for number in range(sessions):
            file.write(jsonl(_session(chance, number)))
    for number in range(10):
        project.agent(f"a{number}", 99)
        project.transcript([call("1")], 99, agent=f"a{number}")
    subprocess.run([*OMCD, "sweep"], check=True, stdout=subprocess.DEVNULL)
    variables = (f"{name}={value}" for name, value in scratch_environment(folder).items())
    return ["env", *variables, *OMCD, "status"], path.stat().st_size / 1e6


def long_session(home):
    with ExitStack() as stack:
        (short, few), (long, many) = (_live_session(home / str(n), n, stack) for n in (2, 165))
        small, large = cpu_seconds(short, long)
        figure = f"{small:.2f} s; {large:.2f} s, {large / small:.2f}x"
        show(
            f"status beside {few:.0f} MB; beside {many:.0f} MB",
            figure,
            "at most 1.2x",
            large <= 1.2 * small,
        )
        peak = peak_mib(
            ["sh", "-c", 'rm "$0"/omcd/usage.db*; exec "$@"', home / "165/.state", *long]
        )
        show("its memory, if it must read all", f"{peak:.0f} MiB", "at most 64 MiB", peak <= 64)


def daily(home):
    project, chance = Project(home / "api"), random.Random(0)
    with ExitStack() as stack:
        for number in range(100):
            session, process = str(uuid.uuid4()), subprocess.Popen(["cat"], stdin=subprocess.PIPE)
            project.register(session, stack.enter_context(process).pid)
            now = {"timestamp": stamp(0)}
            project.transcript([record | now for record in _session(chance, number)], 0, session)
        plain = [*OMCD, "sweep"]
        subprocess.run(plain, check=True, stdout=subprocess.DEVNULL)
        without, pausing = cpu_seconds(
            plain, ["env", "OMCD_DAILY_BUDGET=99999", "OMCD_PAUSE_ON=daily", *plain]
        )
    figure = f"{without:.2f} s; {pausing:.2f} s, {pausing / without:.2f}x"
    show(
        'a sweep of 100 live sessions; with pause_on "daily"',
        figure,
        "at most 1.3x",
        pausing <= 1.3 * without,
    )
