"""The programs whose sessions omcd supervises.

To add one, write a package with a `Program` (see transcripts/program.py), and enter it here.
"""

from collections.abc import Sequence

from omcd.claude.program import ClaudeCode
from omcd.codex.program import Codex
from omcd.model.facts import Account, Problem, Process
from omcd.transcripts.catch_up import ThreadSource
from omcd.transcripts.program import OmcRunner, Program

# OMC is a plugin of this program. It also stands for any session or file that no program knows.
OMC_RUNNER: OmcRunner = ClaudeCode()
OTHER_PROGRAMS: Sequence[Program] = (Codex(),)
PROGRAMS = (OMC_RUNNER, *OTHER_PROGRAMS)


def hook_fault(account: Account, process: Process | None) -> Problem | None:
    """Why the brake would not hold an account's sessions, or one process, if it would not."""
    program = next(program for program in PROGRAMS if program.name == account.program)
    return program.hook_fault(account, process)


def owner_of(path: str) -> Program | None:
    """The program that has written a file, if the file is a transcript."""
    return next((each for each in (*OTHER_PROGRAMS, OMC_RUNNER) if each.owns(path)), None)


def source_of(path: str) -> ThreadSource:
    """What reads a transcript."""
    return (owner_of(path) or OMC_RUNNER).source_of(path)
