"""`omcd hook`: put the brake among the hooks of Claude Code or Codex, or take it out."""

import shutil
from typing import Annotated

import typer

from omcd.act.pause import release
from omcd.base.errors import Failure, Refusal
from omcd.brake.hook_file import may_have_hook
from omcd.brake.markers import brake_folder, standing_markers
from omcd.brake.scripts import write_scripts
from omcd.claude import brake_hook as claude_hook
from omcd.claude.accounts import current_account
from omcd.claude.policy import too_old
from omcd.cli.app import new_app
from omcd.cli.options import OnlyPrint, read_settings, settings_or_defaults
from omcd.cli.output import homely, say
from omcd.codex import brake_hook as codex_hook
from omcd.codex.index import current_account as current_codex_account
from omcd.host.mounts import silent_mount
from omcd.observe.snapshot import Snapshot
from omcd.programs import hook_fault
from omcd.store.seen import remember_current_account

app = new_app()
ForCodex = Annotated[bool, typer.Option("--codex", help="For Codex, in place of Claude Code.")]
_AFTER_INSTALL = "Running sessions pick it up in seconds. It does nothing until you pause one."
_AFTER_CODEX_INSTALL = (
    "Codex will ask you to trust the hook when it next starts, and does not run it before that. "
    "It does nothing until you pause a session."
)


@app.command()
def install(
    quota: Annotated[
        bool, typer.Option("--quota", help="Also wrap your status line, to read your plan's quota.")
    ] = False,
    codex: ForCodex = False,
    only_print: OnlyPrint = False,
) -> None:
    """Add the brake to the settings of the current Claude Code account, or to Codex's hooks."""
    if codex and quota:
        raise Refusal("Codex needs no --quota, since omcd reads its quota from its rollouts")
    snapshot = Snapshot(read_settings())
    if codex:
        account = current_codex_account()
        file = codex_hook.with_hook(account)
    else:
        account = current_account(snapshot.omc_runner.accounts)
        # An old version drops the whole file, permission rules and all, for an unknown hook.
        if fault := too_old(snapshot.to_remember.newest_version):
            raise Refusal(str(fault))
        file = claude_hook.with_hook(account, snapshot.settings, with_quota=quota)
    if only_print:
        print(file.text, end="")
        return
    remember_current_account()
    write_scripts()
    if file.save():
        what = "the brake and the quota reader" if quota else "the brake"
        say(("installed ", "green"), f"{what} in {homely(file.path)}")
        say(_AFTER_CODEX_INSTALL if codex else _AFTER_INSTALL)
    else:
        say(f"the brake is in {homely(file.path)} already")
    if fault := hook_fault(account, None):
        raise Failure(f"{fault.cause}, so it will not work; {fault.fix}")


@app.command()
def uninstall(codex: ForCodex = False, only_print: OnlyPrint = False) -> None:
    """Take the brake out of the current account, and let its held sessions go on."""
    snapshot = Snapshot(settings_or_defaults())
    if codex:
        file = codex_hook.without_hook(current_codex_account())
    else:
        file = claude_hook.without_hook(current_account(snapshot.omc_runner.accounts))
    if only_print:
        print(file.text, end="")
        return
    was_there = file.save()
    _release_where_no_hook_is_left(snapshot)
    if was_there:
        say(("removed ", "green"), f"the brake from {homely(file.path)}")
    else:
        say(f"the brake is not in {homely(file.path)}")


def _release_where_no_hook_is_left(snapshot: Snapshot) -> None:
    # Accounts may share their settings, so this asks which of them still have the hook.
    away = set(snapshot.omc_runner.accounts).difference(snapshot.omc_runner.reachable)
    keeping = {
        account.folder
        for account in snapshot.accounts
        if account in away or silent_mount(account.folder) or may_have_hook(account)
    }
    kept = {
        marker.action_id
        for process in snapshot.sessions.processes
        if process.account in keeping and (marker := snapshot.brakes.marker_of(process))
    }
    for marker in standing_markers():
        account = snapshot.sessions.named(marker.session_id).account
        if marker.action_id not in kept and not (account and account.folder in keeping):
            release(marker, snapshot.settings)
    if not keeping:
        shutil.rmtree(brake_folder(), ignore_errors=True)
