"""Whatever happens in whatever order, what is sent follows from the present."""

import random
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.notify.messages import compose
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from tests.support.commands import omcd, sweep
from tests.support.records import call, prompt

URL, NAMES = "json://phone", ("ann", "bob", "cat")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_open_and_unmuted_trouble_is_delivered_and_no_other(project, seed):
    chance, waiting, muted, told = random.Random(seed), set(), set(), set()
    with ExitStack() as stack:
        clock = stack.enter_context(freeze_time(datetime.now(UTC)))
        pids = {
            n: stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE)).pid
            for n in NAMES
        }

        def set_status(name, status):
            project.register(name, pids[name], name=name, status=status)

        def try_to_send(is_taken):
            with open_database() as database, database:
                outbox, now = Outbox(database, load_settings()), datetime.now(UTC)
                letters = outbox.unsent(URL, now)
                names = {each.who for each in letters.values()}
                assert names == waiting - muted - told
                assert not letters or "walrus" not in str(
                    compose(letters.values(), now, with_details=False)
                )
                if is_taken:
                    outbox.note_success(URL, letters)
                    told.update(names)
                else:
                    outbox.put_off(URL, now, is_new_try=True)

        for name in NAMES:
            set_status(name, "idle")
        for _ in range(25):
            name, step = (
                chance.choice(NAMES),
                chance.choice(["open", "open", "clear", "mute", "unmute"]),
            )
            if step == "open":
                project.transcript(
                    [prompt("Ship the walrus"), call("1", command="walrus")], 6, name
                )
                set_status(name, "waiting")
                waiting.add(name)
                told.discard(name)
            elif step == "clear":
                project.transcript([], 0, name)
                set_status(name, "idle")
                waiting.discard(name)
            else:
                omcd(step, name)
                (muted.add if step == "mute" else muted.discard)(name)
            sweep()
            try_to_send(chance.random() < 0.5)
            clock.tick(1)
