"""The real daemon: its cost when idle, and how soon it answers."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime

import psutil

from tests.benchmarks.measuring import FOUR_LIBRARIES, MIB, fleet, peak_mib, percentile, show
from tests.support.commands import OMCD, Daemon, eventually
from tests.support.endpoint import notification_service
from tests.support.world import Project, data_folder, scratch_environment, stamp

IDLE_SECONDS = 660
# Nothing goes stale, yet every running agent is quiet enough to have its files examined.
PATIENT = {"agent_stale_threshold": "50m", "agent_terminate_threshold": "55m", "grace": "0s"}
NOISE = """
import sys, time
due = time.monotonic()
while True:
    with open(sys.argv[1], "w") as file:
        file.write('{"updatedAt": %f}' % due)
    due += 0.001
    time.sleep(max(0, due - time.monotonic()))
"""


@contextmanager
def running(*projects, **settings):
    daemon = Daemon(*projects, **settings)
    try:
        daemon.wait_until_ready()
        yield daemon
    finally:
        daemon.stop()


@contextmanager
def every_feature_on(home, *projects):
    """A daemon that sweeps once a second, and has sent a notification and a heartbeat."""
    (troubled := Project(home / "troubled")).deadlock()
    troubled.transcript()
    subprocess.run([*OMCD, "hook", "install", "--quota"], check=True, stdout=subprocess.DEVNULL)
    with notification_service() as service:
        settings = {"notify_urls": service.url, "heartbeat_url": "http" + service.url[4:]}
        settings |= {"daily_budget": 9999, "pause_on": "daily", "tell_on": "api_error"}
        settings |= {"metrics_file": home / "omcd.prom", "reflect_enabled": True}
        settings |= {"sweep_interval": "1s"}
        named = [*projects, troubled] if projects else []
        with running(*named, **settings | PATIENT) as daemon:
            eventually(lambda: service.received and service.beats, "both to be sent", patience=5)
            yield daemon


def memory_after_60_sweeps(daemon):
    daemon.wait_for_sweeps(60)
    return psutil.Process(daemon.process.pid).memory_info().rss / MIB


def _percent_of_a_core():
    """At the default interval, so that what the daemon does between sweeps counts too."""
    with running(**PATIENT) as daemon:
        process = psutil.Process(daemon.process.pid)
        time.sleep(90)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        assert len(daemon.events()) == 1
        return 100 * (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS


def memory(home):
    for with_transcripts in (False, True):
        folder = home / str(with_transcripts)
        os.environ.update(scratch_environment(folder))
        projects = fleet(folder, 200, 10, with_transcripts=with_transcripts)
        # Without transcripts, nothing would point the daemon to them.
        with every_feature_on(folder, *(() if with_transcripts else projects)) as daemon:
            assert len(daemon.wait_for("daemon.started")["projects"]) >= len(projects)
            used = memory_after_60_sweeps(daemon)
        work = "with 8,000 fresh transcripts" if with_transcripts else "200 projects x 10 sessions"
        show(f"{work}, every feature on", f"{used:.1f} MiB", "100 MiB", used <= 100)


def idle(home):
    show("the four libraries alone", f"{peak_mib([sys.executable, '-c', FOUR_LIBRARIES]):.1f} MiB")
    fleet(home, 200, 1, with_transcripts=True)
    share = _percent_of_a_core()
    show("processor time", f"{share:.2f}% of a core", "at most 0.2%", share <= 0.2)


def _latencies(project, samples):
    """From the end of a write until its event can be read in the audit log."""
    times = []
    with (data_folder() / "audit.jsonl").open("rb") as log:
        log.seek(0, os.SEEK_END)
        for number in range(samples):
            session = f"{time.time_ns()}-{number}"
            project.agent("ghost", 99, session)
            written = time.perf_counter()
            while session.encode() not in log.read():
                time.sleep(0.001)
            times.append(1000 * (time.perf_counter() - written))
            # Past the look that omcd's own write causes, which would shorten the next wait.
            time.sleep(0.2)
            project.tracking(session).unlink()
            project.folder(session).rmdir()
            time.sleep(0.15)
    return times


@contextmanager
def _dead_endpoints():
    """Settings under which a notification and a heartbeat hang, and are tried again and again."""
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        yield {
            "notify_urls": f"json://{address}",
            "heartbeat_url": f"http://{address}",
            "notify_gather_time": "0s",
            "notify_max_retry_delay": "1s",
        }


def latency(home):
    quiet, noisy = fleet(home, 2, 1)
    (troubled := Project(home / "troubled")).deadlock()
    with (
        _dead_endpoints() as settings,
        running(quiet, noisy, troubled, agent_stale_threshold="9m", **settings) as daemon,
    ):
        daemon.wait_for("notify.failed")
        results = {"write to agent.closed, beside a dead endpoint": _latencies(quiet, 200)}
        with subprocess.Popen(
            [sys.executable, "-c", NOISE, noisy.state / "hud-state.json"]
        ) as noise:
            results["while another project writes 1,000 times a second"] = _latencies(quiet, 200)
            noise.kill()
    for what, times in results.items():
        p50, p99 = percentile(times, 50), percentile(times, 99)
        show(
            what,
            f"p50 {p50:.0f} ms, p99 {p99:.0f} ms; 100 are the debounce",
            "p99 at most 150 ms",
            p99 <= 150,
        )


def deadline(home):
    project, due = Project(home / "api"), {}
    for number in range(30):
        started = stamp(10 - (3 + 0.4 * number) / 60)
        due[f"a{number}"] = datetime.fromisoformat(started).timestamp() + 600
        project.agent(f"a{number}", 0, started_at=started)
    with running(project) as daemon:
        logged = {name: daemon.wait_for("agent.closed", agent_id=name)["timestamp"] for name in due}
    worst = max(datetime.fromisoformat(logged[name]).timestamp() - due[name] for name in due)
    show(
        "threshold crossed to action, worst of 30",
        f"{1000 * worst:.0f} ms",
        "at most 1 s",
        worst <= 1,
    )
