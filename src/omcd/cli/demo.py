"""`omcd demo`: the real daemon, on a throwaway project, in a throwaway home."""

import json
import os
import signal
import site
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from omcd.base.errors import Failure
from omcd.cli.demo_scene import Scene
from omcd.cli.output import event_lines, say, show
from omcd.cli.views.finding import details
from omcd.config.settings import Settings
from omcd.host.children import PYTHON
from omcd.reflect.findings.store import Findings
from omcd.reflect.repository import Repository
from omcd.store.audit import AuditEvent, parse_events

_TIME_LIMIT_SECONDS = 60
_KEPT_VARIABLES = ("PATH", "PYTHONPATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH")
_TERMINAL_VARIABLES = ("TERM", "COLUMNS", "NO_COLOR")
_OMCD = (*PYTHON, "-m", "omcd")


def _narrate(text: str) -> None:
    say()
    say((text, "bold"))


def _show_until(events: Iterator[AuditEvent], *awaited: str) -> None:
    missing = set(awaited)
    for event in events:
        # Leave out an event's suggested command, since the project is about to be deleted.
        show(event_lines({k: v for k, v in event.items() if k not in ("project", "command")}))
        missing.discard(event["event"])
        if not missing:
            return
    raise Failure(f"the demo's daemon ended before it logged {', '.join(sorted(missing))}")


def demo() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="omcd-demo-") as folder:
        home = Path(folder).resolve()
        environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ} | {
            "HOME": str(home),
            "GIT_CEILING_DIRECTORIES": str(home),
            "PYTHONUSERBASE": site.getuserbase(),
            "OMCD_REFLECT_ENABLED": "false",
            "OMCD_INSPECT_PROCESSES": "false",
        }
        _play(Scene(home), environment)
    _narrate("Only a temporary folder was touched. For your own projects: omcd status")


def _play(scene: Scene, environment: dict[str, str]) -> None:
    say(("While you are away, one session asks for a permission and another ends.", "bold"))
    scene.add_prompt()
    scene.add_long_run()
    command = [*_OMCD, "run", "--json", str(scene.project)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as daemon:
        deadline = threading.Timer(_TIME_LIMIT_SECONDS, daemon.kill)
        deadline.start()
        try:
            _supervise(scene, daemon.pid, parse_events(daemon.stdout or ()))
            _reflect(scene, environment)
            _report(scene, environment)
        finally:
            daemon.terminate()
            daemon.wait()
            deadline.cancel()


def _supervise(scene: Scene, pid: int, events: Iterator[AuditEvent]) -> None:
    _show_until(events, "session.waiting", "session.finished")
    _narrate("With OMC: two agents have been silent for 25 minutes, one dead and one in a test.")
    say(("A lost session has left ralph switched on.", "bold"))
    scene.add_agents_and_mode(pid)
    _show_until(events, "agent.closed", "mode.expired", "agent.stale")
    agents = json.loads(scene.tracking_file.read_bytes())["agents"]
    states = " and ".join(f"{agent['agent_id']} is {agent['status']}" for agent in agents)
    _narrate(f"The busy agent was spared: on disk, {states}.")
    say(("Now three workers come to wait on each other.", "bold"))
    scene.add_deadlock()
    _show_until(events, "deadlock.detected")


def _reflect(scene: Scene, environment: dict[str, str]) -> None:
    _narrate("At night, reflect reads the week's transcripts.")
    scene.add_repeated_mistake()
    command = [*_OMCD, "reflect", "run", "--project", str(scene.project)]
    if subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode:
        raise Failure("the demo's reflect run failed")
    repository = Repository.at(str(scene.project))
    for finding in Findings(repository.store_folder):
        show(details(finding, repository, Settings().reflect))


def _report(scene: Scene, environment: dict[str, str]) -> None:
    _narrate("In the morning: omcd report --since 9h")
    scene.add_night()
    looks = {name: os.environ[name] for name in _TERMINAL_VARIABLES if name in os.environ}
    command = [*_OMCD, "report", "--since", "9h"]
    if subprocess.run(command, env=environment | looks, cwd=scene.project, check=False).returncode:
        raise Failure("the demo's report failed")
