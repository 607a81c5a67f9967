"""Reflect over generated transcripts."""

import random
import shutil
import sys
import uuid
from itertools import chain

from tests.benchmarks.measuring import peak_mib, seconds, show
from tests.support.commands import OMCD
from tests.support.records import call, prompt, reply, result
from tests.support.reflecting import store
from tests.support.world import Project

BARE_LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with path.open("rb") as file:
        for line in file:
            json.loads(line)
"""
SIZE = 300_000_000
CODE = 'def handle(request):\n    return {"status": "ok", "items": items[:limit]}\n'
USAGE = {
    "input_tokens": 100,
    "output_tokens": 20,
    "cache_creation": {"ephemeral_5m_input_tokens": 0},
}


def _session(chance):
    """About 2 KB a line, with a prompt for every 11 calls. A third are Bash, and 3.5% fail."""
    for number in range(130):
        if number % 11 == 0:
            yield prompt(f"No, don't change module{chance.randrange(5000)} when the tests are red")
            yield reply("I will look into it. " * 20, usage=USAGE)
        path, output = f"src/file{chance.randrange(5000)}.py", CODE * chance.randrange(5, 65)
        tool = {"tool": "Bash", "command": f"cat {path}"} if number % 3 == 0 else {"tool": "Read"}
        yield call(f"c{number}", **tool, file_path=path) | {"usage": USAGE}
        yield {
            "type": "progress",
            "data": {"type": "hook_progress", "command": "node hook.mjs " * 9},
        }
        if chance.random() < 0.035:
            yield result(f"c{number}", "File does not exist.", is_error=True)
        else:
            yield result(f"c{number}", output, toolUseResult={"file": {"content": output}})


def _generate(project, size):
    chance, written = random.Random(size), 0
    while written < size:
        session = f"{chance.getrandbits(64):x}"
        written += project.transcript(list(_session(chance)), session=session).stat().st_size


def _one_offs(home):
    project, chance = Project(home / "web"), random.Random(0)
    for _ in range(400):
        said = (" ".join(f"word{chance.randrange(3000)}" for _ in range(8)) for _ in range(40))
        turns = ([reply("Done."), prompt(f"No, don't {words}")] for words in said)
        project.transcript(list(chain.from_iterable(turns)), session=str(uuid.uuid4()))
    [taken] = seconds([*OMCD, "reflect", "run", "--project", project.path], runs=1)
    show("16,000 corrections that never recur", f"{taken:.1f} s")
    shutil.rmtree(project.transcripts)


def reflect(home):
    _one_offs(home)
    project = Project(home / "api")
    command = [*OMCD, "reflect", "run", "--project", project.path]
    afresh = ["sh", "-c", 'rm -rf "$0"; exec "$@"', store(project), *command]
    _generate(project, SIZE)
    bare, ours = seconds([sys.executable, "-c", BARE_LOOP, project.transcripts], afresh)
    show("a bare json.loads loop over 300 MB", f"{bare:.2f} s")
    show(
        "omcd reflect run",
        f"{ours:.2f} s, {bare / ours:.2f}x the throughput",
        "at least 0.7x",
        bare >= 0.7 * ours,
    )
    for size in ("300 MB", "3 GB"):
        if size == "3 GB":
            _generate(project, 9 * SIZE)
        memory, again = peak_mib(afresh), seconds(command)[0]
        show(f"peak memory at {size}", f"{memory:.0f} MiB", "under 150 MiB", memory < 150)
        show(f"nothing new at {size}", f"{again:.2f} s", "under 1 s", again < 1)
        said = [*OMCD, "reflect", "said", "--project", project.path]
        show(f"reflect said at {size}", f"{seconds(said)[0]:.2f} s, {peak_mib(said):.0f} MiB")
