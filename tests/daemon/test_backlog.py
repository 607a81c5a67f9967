"""A long backlog is worked off in slices, and the world may change between them."""

import pytest

from omcd.config.loading import load_settings
from omcd.store.audit import Audit
from omcd.sweep.sweeper import sweep_once
from tests.support.commands import Daemon, audit_log
from tests.support.world import read


def expired():
    return [event for event in audit_log() if event["event"] == "mode.expired"]


def test_a_session_that_is_resumed_meanwhile_keeps_its_mode(project):
    for number in range(90):
        project.mode("ralph", 300, f"s{number:02}")
    last = project.mode("ralph", 100, "zz")

    def resume(event):
        if event["event"] == "mode.expired":
            project.register("zz", minutes=0)

    sweep_once([str(project.path)], load_settings(), Audit(resume), dry_run=False)
    assert (len(expired()), read(last)["active"]) == (90, True)


@pytest.mark.slow
def test_sigterm_is_heeded_before_the_backlog_is_done(project):
    for number in range(1500):
        project.mode("ralph", 300, f"s{number}")
    daemon = Daemon(project)
    daemon.wait_for("mode.expired")
    assert daemon.stop() == 0
    switched_off = [p for p in project.state.rglob("ralph-state.json") if not read(p)["active"]]
    assert len(switched_off) == len(expired()) < 1500
