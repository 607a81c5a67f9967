"""`omcd hook`: put the brake into Claude Code's settings, or take it out."""

import shutil
from typing import Annotated

import typer

from omcd.act.pause import release
from omcd.base.errors import Failure, Refusal
from omcd.brake.markers import brake_folder, standing_markers
from omcd.brake.scripts import write_scripts
from omcd.claude.accounts import current_account
from omcd.claude.brake_hook import hook_fault, may_have_hook, with_hook, without_hook
from omcd.claude.policy import too_old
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
    account = current_account(snapshot.omc_runner.accounts)
    # An old version drops the whole file, permission rules and all, for a hook that is new to it.
    if fault := too_old(snapshot.to_remember.newest_version):
        raise Refusal(str(fault))
    file = with_hook(account, snapshot.settings, with_quota=quota)
    if only_print:
        print(file.text, end="")
        return
    remember_current_account()
    write_scripts()
    if file.save():
        say(
            ("installed ", "green"),
            f"the brake{' and the quota reader' * quota} in {homely(file.path)}",
        )
        say("Running sessions pick it up in seconds. It does nothing until you pause one.")
    else:
        say(f"the brake is in {homely(file.path)} already")
    if fault := hook_fault(account):
        raise Failure(f"{fault.cause}, so it will not work; {fault.fix}")


@app.command()
def uninstall(only_print: OnlyPrint = False) -> None:
    """Take the brake out of the current account, and let its held sessions go on."""
    snapshot = Snapshot(settings_or_defaults())
    claude = snapshot.omc_runner
    file = without_hook(current_account(claude.accounts))
    if only_print:
        print(file.text, end="")
        return
    was_there = file.save()
    # Accounts may share their settings, so this asks which of them still have the hook.
    keeping = {a.folder for a in claude.accounts if a not in claude.reachable or may_have_hook(a)}
    kept = {
        m.action_id
        for p in snapshot.sessions.processes
        if p.account in keeping and (m := snapshot.brakes.marker_of(p))
    }
    for marker in standing_markers():
        account = snapshot.sessions.named(marker.session_id).account
        if marker.action_id not in kept and not (account and account.folder in keeping):
            release(marker, snapshot.settings)
    if not keeping:
        shutil.rmtree(brake_folder(), ignore_errors=True)
    if was_there:
        say(("removed ", "green"), f"the brake from {homely(file.path)}")
    else:
        say(f"the brake is not in {homely(file.path)}")
