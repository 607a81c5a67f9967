"""`omcd hook`: put the brake into Claude Code's settings, or take it out."""

import shutil
from typing import Annotated

import typer

from omcd.cli.options import Config, new_app, settings_of
from omcd.cli.output import homely, say
from omcd.errors import Failure
from omcd.store.markers import brake_folder
from omcd.sweep.brake import hook_fault, with_hook, without_hook, write_script
from omcd.sweep.pause import live_markers, release

app = new_app("Install the hook that pause and stop need.")

Print = Annotated[bool, typer.Option("--print", help="Only show the settings as they would be.")]


@app.command()
def install(context: typer.Context, only_print: Print = False, config: Config = None) -> None:
    """Add the brake to your Claude Code settings."""
    file = with_hook(settings_of(context, config))
    if only_print:
        print(file.text, end="")
        return
    write_script()
    if file.save():
        say(("installed ", "green"), f"the brake in {homely(file.path)}")
        say("Running sessions pick it up in seconds. It does nothing until you pause one.")
    else:
        say(f"the brake is in {homely(file.path)} already")
    if fault := hook_fault():
        raise Failure(f"{fault.cause}, so it will not work; {fault.cure}")


@app.command()
def uninstall(context: typer.Context, only_print: Print = False, config: Config = None) -> None:
    """Take the brake out again, and let every held session go on."""
    settings, file = settings_of(context, config), without_hook()
    if only_print:
        print(file.text, end="")
        return
    was_there = file.save()
    for marker in live_markers():
        release(marker, settings)
    shutil.rmtree(brake_folder(), ignore_errors=True)
    if was_there:
        say(("removed ", "green"), f"the brake from {homely(file.path)}")
    else:
        say(f"the brake is not in {homely(file.path)}")
