"""Whatever becomes of a live session's evidence while the daemon runs, its work is left alone."""

import random
import shutil

import pytest
from freezegun import freeze_time

from tests.support.commands import kinds, omcd, sweep
from tests.support.records import call, prompt, success
from tests.support.time_travel import travelling_daemon
from tests.support.world import GONE_PID, A, B, Project, claude_home, read, write

pytestmark = pytest.mark.slow

LONG_CALL = [prompt("Build it"), *success(), call("open", command="make")]


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", "10m")
    monkeypatch.setenv("OMCD_WRITE_DEBOUNCE", "1d")
    with freeze_time("2026-03-01 09:00:00") as frozen:
        yield frozen


def begin(project, kind="registered"):
    """A session with ralph on, whose agent is in a long call."""
    project.mode("ralph", 0)
    project.agent("a1", 0)
    project.meta("a1")
    if kind in ("registered", "teammate"):
        project.transcript([prompt("Go"), call("delegate", "Agent")])
        project.transcript(LONG_CALL, agent="a1")
    return project.register("leader", status="idle") if kind == "teammate" else project.register()


def remove(path, _chance):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def rename(path, chance):
    path.rename(path.with_name(f"moved{chance.getrandbits(32)}"))


def truncate(path, chance):
    content = path.read_bytes()
    ends = [0, len(content) // 2, max(len(content) - 9, 0)]
    write(path, content[: chance.choice(ends)])


def cut_last_line(path, _chance):
    content = path.read_bytes()
    write(path, content[: content.rfind(b"\n", 0, -1) + 1])


def garble(path, chance):
    content = path.read_bytes()
    start = chance.choice([0, len(content) // 2, max(len(content) - 30, 0)])
    write(path, content[:start] + b"\0" * 9 + chance.randbytes(20) + content[start + 29 :])


@pytest.mark.parametrize("seed", range(48))
def test_no_harm_to_its_evidence_in_any_order_ends_live_work(clock, home, project, seed):
    chance = random.Random(seed)
    kind = ["registered", "teammate", "registered", "keeps no transcript"][seed % 4]
    entry, harms, other = begin(project, kind), [], Project(home / "web", git=False)
    modes = [project.folder(A) / "ralph-state.json"]
    with travelling_daemon(clock, project, other) as world:
        world.run_for(minutes=1)
        for _ in range(4):
            paths = sorted(claude_home().rglob("*"), key=lambda p: (p != entry, len(p.parts), p))
            files = [path for path in paths if path.is_file()]
            harm = chance.choice([remove, rename, truncate, cut_last_line, garble])
            if targets := [claude_home(), *paths] if harm in (remove, rename) else files:
                harms.append((harm.__name__, target := chance.choice(targets)))
                if target.exists():
                    harm(target, chance)
            if not entry.parent.exists() and len(modes) == 1:
                # A new session registers where omcd can no longer see.
                modes.append(other.mode("ralph", 0, B))
            world.run_for(minutes=chance.choice([0, 12, 75]))
        world.run_for(minutes=75)
    are_on = all(read(mode)["active"] for mode in modes)
    assert (project.statuses(), are_on) == ({"a1": "running"}, True), harms


@pytest.mark.parametrize("folder", ["", "sessions", "projects"])
def test_a_folder_that_was_seen_is_lost_until_it_returns(clock, project, home, folder):
    project.register(pid=GONE_PID, status="idle")
    project.transcript()
    project.mode("ralph", 0)
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=1)
        (claude_home() / folder).rename(home / "away")
        assert kinds(world.run_for(hours=3)) == ["evidence.lost missing"]
        assert "fail" in [
            c["result"] for c in omcd("doctor", "--json").records if c["name"] == "evidence"
        ]
        (home / "away").rename(claude_home() / folder)
        assert set(kinds(world.run_for(minutes=10))) == {
            "mode.expired timeout",
            "incident.cleared missing",
        }


def test_a_transcript_that_stays_away_protects_for_the_debris_age(clock, project):
    transcript, mode = project.transcript(), project.mode("ralph", 0)
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=1)
        transcript.unlink()
        assert kinds(world.run_for(hours=24)) == ["evidence.lost missing"]
        world.run_for(minutes=10)
    assert not read(mode)["active"]


@pytest.mark.parametrize("link", ["", "projects", "projects/*"])
def test_a_dangling_link_is_a_loss_at_first_sight(project, link):
    project.transcript(minutes=99)
    project.mode("ralph", 99)
    shutil.rmtree(folder := next(claude_home().glob(link)) if link else claude_home())
    folder.symlink_to("/nowhere")
    assert kinds(sweep(project)) == ["evidence.lost dangling_link"]


def test_the_hour_counts_from_when_the_process_was_last_seen(clock, project, child):
    mode = project.mode("ralph", 500)
    project.register(pid=child.pid, status="idle")
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=10)
        child.kill()
        child.wait()
        world.run_for(minutes=60)
        assert read(mode)["active"]
        world.run_for(seconds=1)
        assert not read(mode)["active"]
