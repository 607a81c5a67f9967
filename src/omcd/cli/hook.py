"""`omcd hook`: put the brake into Claude Code's settings, or take it out."""

import shutil
from typing import Annotated

import typer

from omcd import claude
from omcd.act.pause import release
from omcd.base.errors import Failure, Refusal
from omcd.cli.app import new_app
from omcd.cli.options import OnlyPrint, read_settings, settings_or_defaults
from omcd.cli.output import homely, say
from omcd.observe.snapshot import Snapshot
from omcd.store.seen import remember_current_account

app = new_app()


@app.command()
def install(
    quota: Annotated[
        bool, typer.Option("--quota", help="Also wrap your status line, to read your plan's quota.")
    ] = False,
    only_print: OnlyPrint = False,
) -> None:
    """Add the brake to the settings of the current Claude Code account."""
    snapshot = Snapshot(read_settings())
    account = claude.current_account(snapshot.evidence.accounts)
    # An old version drops the whole file, permission rules and all, for a hook that is new to it.
    if fault := claude.too_old(snapshot.newest_version):
        raise Refusal(str(fault))
    file = claude.with_hook(account, snapshot.settings, with_quota=quota)
    if only_print:
        print(file.text, end="")
        return
    remember_current_account()
    claude.write_scripts()
    if file.save():
        say(
            ("installed ", "green"),
            f"the brake{' and the quota reader' * quota} in {homely(file.path)}",
        )
        say("Running sessions pick it up in seconds. It does nothing until you pause one.")
    else:
        say(f"the brake is in {homely(file.path)} already")
    if fault := claude.hook_fault(account):
        raise Failure(f"{fault.cause}, so it will not work; {fault.fix}")


@app.command()
def uninstall(only_print: OnlyPrint = False) -> None:
    """Take the brake out of the current account, and let its held sessions go on."""
    snapshot = Snapshot(settings_or_defaults())
    evidence = snapshot.evidence
    file = claude.without_hook(claude.current_account(evidence.accounts))
    if only_print:
        print(file.text, end="")
        return
    was_there = file.save()
    # Accounts may share their settings, so this asks which of them still have the hook.
    keeping = {
        a.folder
        for a in evidence.accounts
        if a not in evidence.reachable or claude.may_have_hook(a)
    }
    kept = {
        m.action_id
        for p in evidence.registry.processes
        if p.account in keeping and (m := snapshot.brakes.marker_of(p))
    }
    for marker in claude.standing_markers():
        account = evidence.account_of(marker.session_id)
        if marker.action_id not in kept and not (account and account.folder in keeping):
            release(marker, snapshot.settings)
    if not keeping:
        shutil.rmtree(claude.brake_folder(), ignore_errors=True)
    if was_there:
        say(("removed ", "green"), f"the brake from {homely(file.path)}")
    else:
        say(f"the brake is not in {homely(file.path)}")
