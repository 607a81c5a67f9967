"""`omcd reflect said`, `failed` and `add`: what a model reads, and its answer."""

import json
import sys
from contextlib import nullcontext

from omcd.base.errors import Refusal, explain
from omcd.base.wording import count, printable
from omcd.cli.output import complain, print_json, say, show
from omcd.cli.views.finding import quotes, summary
from omcd.config.settings import Settings
from omcd.host.reading import Unreadable, decode, parse_json
from omcd.reflect.analysers.answers import parse_answer
from omcd.reflect.ingest.ledger import open_ledger
from omcd.reflect.ingest.pieces import SAID
from omcd.reflect.material import Material, in_parts, record_of
from omcd.reflect.repository import Repository
from omcd.reflect.run import Run

# Claude Code shows its model 30,000 characters of a command's output.
_PAGE_BYTES = 28_000
_MAX_ANSWER_BYTES = 1 << 20


def _require_a_run(repository: Repository) -> None:
    if not repository.store_folder.exists():
        raise Refusal(f"reflect has read nothing of {repository.top} yet; run omcd reflect run")


def list_material(
    repository: Repository, settings: Settings, kind: str, page: int | None, as_json: bool
) -> None:
    _require_a_run(repository)
    with open_ledger(repository.store_folder, settings.reflect, as_copy=True) as ledger:
        material = Material(ledger, settings.reflect, [kind])
    noun, limit = ("sentence", "said") if kind == SAID else ("failed call", "failed")
    lines = [
        json.dumps(record_of(item)) if as_json else printable(material.line_of(item))
        for item in material.items
    ]
    pages = list(in_parts(lines, lambda line: len(line.encode()) + 1, _PAGE_BYTES)) or [[]]
    if page and page > len(pages):
        raise Refusal(f"there {'is' if len(pages) == 1 else 'are'} {count(len(pages), 'page')}")
    for line in pages[page - 1] if page else lines:
        print(line)
    if material.left_out:
        older = count(material.left_out, f"older {noun}")
        (complain if as_json else print)(f"Left out for reflect.{limit}_bytes: {older}.")
    if not as_json:
        which = f"Page {page} of {len(pages)}. " if page else ""
        print(f"{which}{count(len(lines), noun)} in all, each with id, last day and [sessions].")


def _read_answer(file: str) -> object:
    name = "standard input" if file == "-" else file
    if file == "-" and sys.stdin.isatty():
        raise Refusal("name the file that holds the answer, or pipe it in")
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as stream:
            content = stream.read(_MAX_ANSWER_BYTES + 1)
        if len(content) > _MAX_ANSWER_BYTES:
            raise Refusal(f"{name} is over the limit of {_MAX_ANSWER_BYTES:,} bytes")
        return parse_json(name, decode(name, content))
    except (OSError, Unreadable) as error:
        raise Refusal(explain(error)) from None


def add_answer(repository: Repository, settings: Settings, file: str, as_json: bool) -> None:
    answer = parse_answer(_read_answer(file))
    _require_a_run(repository)
    added = Run(repository, settings, dry_run=False).add(answer)
    for finding, outcome in added:
        if as_json:
            print_json({**finding.record, "outcome": outcome or "unchanged"})
        else:
            show(summary(finding, outcome or "unchanged"))
            show(quotes(finding, len(finding.id) + 2, at_most=1))
    if not as_json:
        is_open = any(finding.is_undecided for finding, _ in added)
        say("Nothing is applied yet." if is_open else "Nothing was opened.")
