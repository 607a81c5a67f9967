"""Detects commands that keep being refused, and drafts a rule with the form that works."""

import re
from collections import Counter
from itertools import permutations

from omcd.base.redact import redact_eagerly
from omcd.reflect.analysers.detection import Description, History, Match
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.tree import Tree
from omcd.reflect.findings.finding import Details
from omcd.reflect.ingest.ledger import Queued
from omcd.reflect.ingest.refusals import is_meant_for_program
from omcd.reflect.quoting import with_tilde

_WEIGHT = 0.7
_WEIGHT_WITH_FIX = 0.9
_SESSIONS_FOR_A_FIX = 2
# Faults with one fix for any command: the title, the rule, and a pattern that finds such a rule.
_GLOB = (
    'Unquoted globs fail with zsh\'s "no matches found"',
    (
        "The shell is zsh, where a glob that matches nothing fails the whole command: quote"
        " patterns and URLs that are meant for the program, as in `{example}`."
    ),
    r"\bquote\b.{0,60}\b(glob|pattern)|no matches found",
)
_CD = (
    "Agents cd by a relative path when they are no longer at the top",
    "The shell stays in its folder between commands, so `cd` only to absolute paths.",
    r"\bcd\b.{0,60}\babsolute|absolute paths\b.{0,60}\bcd\b",
)
# Each kind of refusal as a title, and as a rule with the `fix` that worked.
_TITLES = {
    "flag": "`{subject}` has no `{culprit}`",
    "field": "`{subject}` has no field `{culprit}`",
    "subcommand": "`{subject}` is refused as an unknown command",
    "program": "`{subject}` is not found",
    "path": "`{subject}` is not on the PATH",
    "hook": "A hook blocks `{subject}`",
    "folder": "`{subject}` is run in the wrong folder",
    "option": "`{subject}` fails with `{culprit}`",
    "step": "`{subject}` fails at first",
    "block": "A hook blocks {subject}: {culprit}",
    "address": "`{subject} {culprit}` gives 404",
}
# There is none for "option", since the option may be a check that did its job, such as `--locked`.
_RULES = {
    "flag": "`{subject}` has no `{culprit}`; use `{fix}`.",
    "field": "`{subject}` has no field `{culprit}`; use `{fix}`.",
    "subcommand": "Run `{fix}`, not `{subject}`, which does not exist.",
    "program": "Run `{fix}`, not `{subject}`, which is not found.",
    "path": "Run `{subject}` as `{fix}`, since it is not on the PATH.",
    "hook": "Run `{fix}`, not `{subject}`, which a hook blocks.",
    "folder": "Run `{subject}` in `{fix}/`.",
    "step": "Run `{fix}` before `{subject}`.",
}
PREFIX = "refused:"
_OF_ONE_MACHINE = ("missing-program:", f"{PREFIX}glob")


def pattern_of(kind: str, subject: str = "", culprit: str = "") -> str:
    if kind == "program":
        return f"missing-program:{subject}"
    has_culprit = kind in ("flag", "field", "address", "option", "block", "step")
    words = (subject, culprit) if has_culprit else (subject,)
    return redact_eagerly(PREFIX + " ".join([kind, *(() if kind in ("glob", "cd") else words)]))


def fix_of(queued: Queued, worked: str | None) -> dict[str, str]:
    """A detail that records what worked. It starts with the session, so that each counts once."""
    return {} if worked is None else {"fixes": f"{''.join(queued.session.split())[-12:]} {worked}"}


def recurring_fix(details: Details) -> str | None:
    """The one replacement that most sessions came to, if enough did."""
    tried = Counter(each.partition(" ")[2] for each in details.get("fixes", ()))
    fix, sessions = max(tried.items(), key=lambda item: item[1], default=("", 0))
    return fix if sessions >= _SESSIONS_FOR_A_FIX and 2 * sessions > tried.total() else None


class RefusedCommands:
    prefix = (PREFIX, "missing-program:")

    def __init__(self, instructions: Instructions, tree: Tree) -> None:
        self._instructions = instructions
        self._tree = tree

    def match_in(self, queued: Queued) -> Match | None:
        excerpt, worked = queued.excerpt, queued.excerpt.worked
        assert excerpt.refusal
        kind, subject, culprit = excerpt.refusal
        if kind == "folder":
            if not worked:
                return None  # Until it works in another folder, the agent may only be looking.
            folder = self._tree.path_in_repository(worked, excerpt.cwd)
            worked = folder if self._tree.is_folder(folder) and folder != "." else None
        worked = worked and with_tilde(worked, excerpt.cwd)
        # A block's message may name a file or a line, which differ from call to call.
        key = re.sub(r"\S*[/\d]\S*", "…", culprit)[:80] if kind == "block" else culprit
        details = {"culprit": culprit, "subject": subject} | fix_of(queued, worked)
        if kind == "glob":
            needs_quotes = is_meant_for_program(culprit, excerpt.target)
            details |= fix_of(queued, "quotes" if needs_quotes else "")
            details |= {"worked": worked} if needs_quotes and worked else {}
        pattern = pattern_of(kind, subject, worked or "" if kind == "step" else key)
        return Match(pattern, excerpt.text, details, excerpt.target)

    def describe(self, history: History) -> Description | None:
        family, _, rest = history.pattern.partition(":")
        kind, _, subject = rest.partition(" ") if f"{family}:" == PREFIX else ("program", "", rest)
        if kind == "glob":
            return self._of_glob(history)
        if kind == "cd":
            return self._with_rule(history, *_CD)
        return self._of_command(history, kind, subject) if kind in _TITLES else None

    def _of_glob(self, history: History) -> Description:
        details, (title, rule, stated) = history.details, _GLOB
        # A finding from an earlier release has no "fixes", and keeps its title.
        quoted = sum(each.endswith(" quotes") for each in details.get("fixes", ()))
        if "fixes" in details and quoted < _SESSIONS_FOR_A_FIX:
            title = 'Globs for files that are not there fail with zsh\'s "no matches found"'
        elif example := min(details.get("worked", ()), key=len, default=None):
            return self._with_rule(history, title, rule.format(example=example), stated)
        return Description(title, _WEIGHT)

    def _of_command(self, history: History, kind: str, subject: str) -> Description:
        details = {"subject": [subject], "culprit": [""]} | history.details
        names = {key: details[key][0] for key in ("subject", "culprit")}
        # One call by its full path proves that the program is there. A rule takes more sessions.
        tried = (each.partition(" ")[2] for each in details.get("fixes", ()))
        path = next((each for each in tried if each.endswith(f"/{subject}")), None)
        kind = "path" if kind == "program" and path else kind
        title = _TITLES[kind].format(**names)
        is_unknown = kind in ("program", "subcommand")
        if is_unknown and (file := self._instructions.file_naming(names["subject"])):
            title += f", though {file} names it"
        fix, program = recurring_fix(details), names["subject"].partition(" ")[0]
        is_dropped = kind == "subcommand" and fix and program not in fix.split()
        if is_dropped and (file := self._instructions.file_naming(program)):
            # Amend the line that prescribes the wrapper, since a new rule would contradict it.
            sentence = f"Run `{fix}` without `{program}`."
            patch = self._instructions.amending(file, f"`{program}`", sentence)
            title += f"; `{fix}` works, but {file} prescribes `{program}`"
            return Description(title, _WEIGHT_WITH_FIX, patch)
        if shown := fix or (kind == "path" and path):
            title += f"; `{shown}` {'cures that' if kind == 'step' else 'works'}"
        return self._with_fix(history, title, kind, names, fix)

    def _with_fix(
        self, history: History, title: str, kind: str, names: dict[str, str], fix: str | None
    ) -> Description:
        """Add the rule for a fix that recurs. An empty fix is to leave the culprit out."""
        wording = _RULES.get(kind) if fix else None
        if fix == "" and kind in ("flag", "field"):
            wording = f"{_TITLES[kind]}; leave it out."
        if wording is None:
            return Description(title, _WEIGHT)
        both = [
            rf"{re.escape(a)}(?![\w-]).{{0,80}}{re.escape(b)}(?![\w-])"
            for a, b in permutations((f"`{fix}", f"`{names['culprit'] or names['subject']}"))
        ]
        line = wording.format(fix=fix, **names)
        return self._with_rule(history, title, line, *(both if fix else ()))

    def _with_rule(self, history: History, title: str, rule: str, *stated: str) -> Description:
        sources = history.details.get("sources", [])
        if file := self._instructions.file_stating([re.escape(rule), *stated], sources):
            return history.stated_in(file, title, _WEIGHT, "a PreToolUse hook")
        is_bsd = any("illegal option" in quote for quote in history.quotes)  # BSD's wording.
        is_local = is_bsd or history.pattern.startswith(_OF_ONE_MACHINE)
        patch = self._instructions.adding(rule, sources, is_local=is_local)
        return Description(title, _WEIGHT_WITH_FIX, patch)
