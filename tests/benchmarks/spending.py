"""`omcd report` beside ccusage, and the idle hook."""

import os
import random
import subprocess
import uuid

from tests.benchmarks.measuring import children_cpu, cpu_seconds, peak_mib, show
from tests.support.commands import OMCD
from tests.support.records import billed, call, prompt, reply, result
from tests.support.world import DAY, Project, claude_home, read, stamp

CCUSAGE = "ccusage@20.0.24"
SESSIONS = 273
WORDS = ["the", "file", "test", "error", "return", "func", "value", "into", '"key":', "\n\t"]
# npm needs the user's own settings, and every benchmark gets a scratch home.
REAL_ENVIRONMENT = dict(os.environ)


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


def report(home):
    install = ["npm", "install", "--ignore-scripts", "--silent", "--prefix", home / "peer", CCUSAGE]
    subprocess.run(install, check=True, env=REAL_ENVIRONMENT)
    program = next((home / "peer").glob("node_modules/@ccusage/*/bin/ccusage"))
    program.chmod(0o755)
    theirs, ours = [program, "claude", "daily", "--offline"], [*OMCD, "report", "--since", "30d"]
    cold = ["sh", "-c", 'rm -f "$XDG_STATE_HOME"/omcd/usage.db*; exec "$@"', "sh", *ours]
    project = Project(home / "api")
    _generate(project, range(SESSIONS))
    size = sum(path.stat().st_size for path in project.transcripts.iterdir()) / 1e6
    baseline, first, again = cpu_seconds(theirs, cold, ours)
    their_peak, peak = peak_mib(theirs), peak_mib(cold)
    show(f"ccusage, on {size:.0f} MB", f"{baseline:.2f} s, {their_peak:.0f} MiB")
    show("report, cold", f"{first:.2f} s, {first / baseline:.2f}x", "at most 1x", first <= baseline)
    show(
        "report, warm",
        f"{again:.2f} s, {again / baseline:.2f}x",
        "at most 0.4x",
        again <= 0.4 * baseline,
    )
    show("its memory", f"{peak:.0f} MiB", "at most ccusage's", peak <= their_peak)
    _generate(project, range(SESSIONS, 10 * SESSIONS))
    show("its memory at ten times the size", f"{peak_mib(cold):.0f} MiB")


def hook(_home):
    subprocess.run([*OMCD, "hook", "install"], check=True, stdout=subprocess.DEVNULL)
    [group] = read(claude_home() / "settings.json")["hooks"]["PreToolUse"]
    command, calls = ["sh", "-c", group["hooks"][0]["command"]], 1000
    before = children_cpu()
    for _ in range(calls):
        subprocess.run(
            command, input=b"x" * 2000, check=True, env={"CLAUDE_PID": "1", "PATH": os.defpath}
        )
    each = 1000 * (children_cpu() - before) / calls
    show("processor time of an idle call", f"{each:.2f} ms", "at most 3 ms", each <= 3)
