"""What may change between a decision and its write, and kinds of change that are not edits."""

import json
from typing import NamedTuple, get_args

import pytest

from omcd.act import actor
from omcd.act.actor import actor_of_command
from omcd.act.change import Kind, Plan
from omcd.act.pause import apply_brake, look_at
from omcd.base.errors import Refusal
from omcd.claude.accounts import account_in
from omcd.claude.brake_hook import with_hook
from omcd.config.loading import load_settings
from omcd.host.reading import modified_at
from omcd.model.events import SessionPaused, SessionStopped
from omcd.model.facts import StateFile
from omcd.model.subjects import Location, Subject
from omcd.model.verdicts import Change, Remedy, Verdict
from omcd.observe.snapshot import Snapshot
from omcd.omc.removal import capture, take_away
from omcd.omc.writing import Outdated
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.sweep.cycle import ScopeSweep, SweepOptions
from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.looking import result_of
from tests.support.world import DAY, A, B, claude_home, data_folder, read, write


def one_slice(project, meanwhile=lambda: None, echo=None):
    options = SweepOptions(
        load_settings().model_copy(update={"slice_time": load_settings().debris_age}),
        Audit(echo),
        False,
    )
    with open_database() as database:
        begun = ScopeSweep(options, result_of(project))
        meanwhile()
        begun.go_on(database)


@pytest.mark.parametrize("is_handed_over", [False, True])
def test_the_fresh_look_covers_every_session_that_the_verdict_rests_on(project, is_handed_over):
    def hand_over():
        project.transcript(minutes=99, session=B, agent="a1")

    project.agent("a1", 99, session=None)
    project.transcript(minutes=99, agent="a1")
    one_slice(project, hand_over if is_handed_over else lambda: None)
    assert project.statuses(None) == {"a1": "running" if is_handed_over else "failed"}


def test_a_new_process_ends_the_slice(project):
    modes = [project.mode("ralph", 99, session) for session in (A, B)]
    one_slice(project, echo=lambda _: project.register(B, minutes=0))
    assert [read(mode)["active"] for mode in modes] == [False, True]


@pytest.fixture
def hooked(project, child):
    project.register(pid=child.pid)
    omcd("hook", "install")


def test_no_marker_is_written_for_a_pid_that_has_become_anothers(hooked):
    case = look_at(Snapshot(load_settings()), A)
    earlier = case.process._replace(identity="an earlier process")
    assert apply_brake(case, SessionPaused.REQUESTED, [earlier]) == []
    assert (list(data_folder().glob("brake/*.marker")), audit_log()) == ([], [])


def test_the_marker_of_an_earlier_process_is_no_pause(hooked, child):
    omcd("pause", A)
    (data_folder() / "brake" / f"{A}.session").unlink()
    marker = data_folder() / "brake" / f"{child.pid}.marker"
    *lines, last = marker.read_text().splitlines()
    write(marker, "\n".join([*lines, json.dumps(json.loads(last) | {"identity": "earlier"})]))
    assert "session.paused" not in omcd("status", "--json").out


def test_an_undo_leaves_the_marker_of_a_later_action(hooked):
    omcd("pause", A)
    omcd("stop", A)
    assert "no longer on" in omcd("undo", audit_log()[0]["action_id"]).refusal
    assert list(data_folder().glob("brake/*.marker"))


def test_settings_that_change_meanwhile_are_not_overwritten():
    path = write(claude_home() / "settings.json", "{}")
    edited = with_hook(account_in(str(claude_home())), load_settings())
    write(path, {"model": "opus"})
    with pytest.raises(Refusal, match="changed just now"):
        edited.save()
    assert read(path) == {"model": "opus"}


class Ring(NamedTuple):
    remedy = Remedy("ring", "rang")


class Ringing(Kind):
    """A change that leaves no trace, and that is killed just as it is made."""

    name = "ring"

    def plan(self, location, batch):
        def write():
            raise KeyboardInterrupt

        return Plan([self.new_action(location, batch[0], [])], write)

    def what_happened(self, action):
        return action


def test_each_change_has_its_kind():
    assert set(actor._KIND_OF) == set(get_args(Change))


def test_a_kind_of_change_answers_for_its_own_crash_and_its_lack_of_an_undo(monkeypatch):
    monkeypatch.setitem(actor._KIND_OF, Ring, Ringing)
    monkeypatch.setitem(actor.KINDS, Ringing.name, Ringing)
    verdict = Verdict(SessionStopped.REQUESTED, Subject("s"), "m", "", change=Ring())
    with pytest.raises(KeyboardInterrupt), actor_of_command(Audit(), load_settings()) as acting:
        acting.make(Location("", "session:s"), [verdict])
    [event] = sweep()
    assert "command" not in event
    assert "cannot be taken back" in omcd("undo", event["action_id"]).refusal
    assert kinds(audit_log()) == ["session.stopped requested"]


def test_quarantine_takes_nothing_from_a_session_that_has_just_come_back(project):
    old = project.mode("ralph", 99 * DAY, active=False)
    project.transcript(minutes=99 * DAY)
    location = Location(str(project.path), f"{project.path}/.omc")
    settings = load_settings()
    [verdict] = result_of(project).decision.verdicts
    project.transcript()
    with actor_of_command(Audit(), settings) as acting, pytest.raises(Outdated):
        acting.make(location, [verdict])
    assert old.exists()


def test_quarantine_takes_no_file_that_is_written_just_before_its_lock_is_taken(project):
    path = project.mode("ralph", 99, active=False)
    stored = capture(StateFile(str(path), modified_at(path.stat())), 9999)
    with pytest.raises(Outdated):
        take_away(f"{project.path}/.omc", [stored], lambda: project.mode("ralph", 0))
    assert read(path)["active"]
