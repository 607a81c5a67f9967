"""Acting, measured from inside this process."""

import gc
import shutil
import sys
import time
from contextlib import suppress

import psutil
from freezegun import freeze_time

from tests.benchmarks.measuring import MIB, percentile, show
from tests.support.commands import sweep
from tests.support.time_travel import travelling_daemon
from tests.support.world import Project, claude_home, data_folder, write_settings


def lock(home):
    """From the call that publishes the lock to the one that removes it."""
    project, taken, held = Project(home / "api"), {}, []
    is_measuring = True

    def note(event, arguments):
        if is_measuring and event == "os.link" and str(arguments[1]).endswith(".lock"):
            taken[arguments[1]] = time.perf_counter()
        elif is_measuring and event == "os.remove" and arguments[0] in taken:
            held.append(1000 * (time.perf_counter() - taken.pop(arguments[0])))

    sys.addaudithook(note)
    for number in range(200):
        for session in (f"s{number}", None):
            for done in range(30):
                project.agent(f"done-{done}", 99, session, status="completed")
            project.agent("ghost", 99, session)
        project.mode("ralph", 99, f"s{number}")
        assert len(sweep(project)) == 3
        shutil.rmtree(project.state)
    is_measuring = False
    p50, p99 = percentile(held, 50), percentile(held, 99)
    show(
        f"upstream's lock held, {len(held)} times",
        f"p50 {p50:.2f} ms, p99 {p99:.2f} ms",
        "p99 at most 10 ms",
        p99 <= 10,
    )


def _size_kib(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1024


def churn(home):
    """Each hour a session leaves an agent and a mode; each day a project comes and one goes."""
    write_settings(
        'projects = ["~/code/*"]\nsweep_interval = "10m"\n'
        "audit_max_bytes = 100000\naudit_backups = 2"
    )
    process, steady = psutil.Process(), Project(home / "code" / "steady", git=False)
    with freeze_time("2026-03-01") as clock, travelling_daemon(clock) as world:
        for day in range(1, 46):
            passing = Project(home / "code" / f"day{day}", git=False)
            for hour in range(24):
                project, session = (passing if hour % 4 == 0 else steady), f"d{day}h{hour}"
                project.agent("ghost", 0, session)
                project.mode("ralph", 0, session)
                project.transcript(session=session)
                assert not [e for e in world.run_for(hours=1) if e["level"] == "error"]
            for old in steady.transcripts.glob(f"d{day - 8}h*"):
                old.unlink()
            with suppress(FileNotFoundError):
                shutil.rmtree(home / "code" / f"day{day - 2}")
                shutil.rmtree(next(claude_home().glob(f"projects/*-day{day - 2}")))
            if day in (10, 30, 38, 45):
                gc.collect()
                show(
                    f"day {day}",
                    f"{process.memory_info().rss / MIB:.1f} MiB, {process.num_threads()} threads,"
                    f" {process.num_fds()} descriptors,"
                    f" {_size_kib(data_folder()):,.0f} KiB of omcd's,"
                    f" {_size_kib(steady.state):,.0f} KiB of state",
                )
