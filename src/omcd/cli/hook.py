"""`omcd hook`: put the brake into Claude Code's settings, or take it out."""

import shutil
from collections.abc import Iterable
from typing import Annotated

import typer

from omcd.act.pause import release
from omcd.brake.hook import hook_fault, may_have_hook, with_hook, without_hook, write_script
from omcd.brake.markers import brake_folder, live_markers
from omcd.cli.options import Config, new_app, settings_of
from omcd.cli.output import homely, say
from omcd.errors import Failure
from omcd.host.caching import FileCache
from omcd.model.facts import Account
from omcd.observe.snapshot import Snapshot
from omcd.sessions.claude.accounts import account_at, current_folder
from omcd.store.seen import known_accounts, remember_current_account

app = new_app("Install the hook that pause and stop need.")

Print = Annotated[bool, typer.Option("--print", help="Only show the settings as they would be.")]


def _current(accounts: Iterable[Account]) -> Account:
    return account_at(current_folder(), accounts) or Account(current_folder())


@app.command()
def install(context: typer.Context, only_print: Print = False, config: Config = None) -> None:
    """Add the brake to the settings of the current Claude Code account."""
    settings = settings_of(context, config)
    account = _current(known_accounts(settings))
    file = with_hook(account, settings)
    if only_print:
        print(file.text, end="")
        return
    remember_current_account()
    write_script()
    if file.save():
        say(("installed ", "green"), f"the brake in {homely(file.path)}")
        say("Running sessions pick it up in seconds. It does nothing until you pause one.")
    else:
        say(f"the brake is in {homely(file.path)} already")
    if fault := hook_fault(account):
        raise Failure(f"{fault.cause}, so it will not work; {fault.cure}")


@app.command()
def uninstall(context: typer.Context, only_print: Print = False, config: Config = None) -> None:
    """Take the brake out of the current account, and let its held sessions go on."""
    snapshot = Snapshot(settings_of(context, config), FileCache())
    evidence = snapshot.evidence
    file = without_hook(_current(evidence.accounts))
    if only_print:
        print(file.text, end="")
        return
    was_there = file.save()
    # Accounts may share their settings, so this asks which of them still have the hook.
    keeping = {
        a.folder for a in evidence.accounts if a not in evidence.reachable or may_have_hook(a)
    }
    kept = {process.pid for process in evidence.registry.processes if process.account in keeping}
    for marker in live_markers():
        if marker.pid not in kept:
            release(marker, snapshot.settings)
    if not keeping:
        shutil.rmtree(brake_folder(), ignore_errors=True)
    if was_there:
        say(("removed ", "green"), f"the brake from {homely(file.path)}")
    else:
        say(f"the brake is not in {homely(file.path)}")
