"""The opt-in analyser. It has a queue of its own, so that its failure loses nothing."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import field

from omcd.base.errors import Failure
from omcd.base.wording import listing, short
from omcd.claude import ask, read_registry
from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.host.reading import FileCache, read_object
from omcd.host.writing import flock, write_atomically
from omcd.model.facts import Probe, ProcessStatus, Record
from omcd.model.stored import Stored
from omcd.reflect.analysers.dialogue import (
    SCHEMA,
    SYSTEM_PROMPT,
    build_request,
    digest_line,
    next_batch,
    read_answer,
    relevant,
    with_earlier,
)
from omcd.reflect.analysers.fingerprint import differences, take_fingerprint
from omcd.reflect.analysers.protocol import Analysis
from omcd.reflect.findings.finding import Candidate, Finding
from omcd.reflect.ingest.ledger import Queue, Queued
from omcd.reflect.repository import Repository
from omcd.store.seen import known_accounts

_LOCK_WAIT_SECONDS = 10
_MAX_BYTES = 4096


class _Spending(Stored):
    day: str = field(name="date")
    dollars: float = field(name="usd")
    format: int = 1


def spend(amount: float, *, up_to: float | None = None) -> float:
    """Add to today's total as much of `amount` as fits under `up_to`, and return that much."""
    path, today = data_folder() / "spending.json", str(datetime.now(UTC).astimezone().date())
    with flock(data_folder() / "spending.lock", _LOCK_WAIT_SECONDS):
        last = _Spending.load(read_object(str(path), _MAX_BYTES)) if path.exists() else None
        spent = last.dollars if last and last.day == today else 0.0
        if up_to is not None:
            amount = max(0.0, min(amount, up_to - spent))
        total = _Spending(day=today, dollars=round(max(0.0, spent + amount), 6))
        write_atomically(str(path), total.to_json().encode())
    return amount


# Less than this buys no answer.
_SMALLEST_BUDGET = 0.001


@dataclass
class ModelPass:
    batches: int = 0
    cost_usd: float = 0.0
    sessions_waiting: int = 0
    paused: str | None = None
    failure: str | None = None


class ClaudeAnalyser:
    """Asks a model about the waiting digests. In a dry run it only keeps its requests."""

    queue: Queue = "model"

    def __init__(
        self,
        repository: Repository,
        settings: Settings,
        known: Callable[[], Mapping[str, Finding]],
        earlier: Callable[[], Iterator[Queued]],
        dry_run: bool,
    ) -> None:
        self._earlier = earlier
        self._repository = repository
        self._settings = settings
        self._reflect = settings.reflect
        self._dry_run = dry_run
        self.requests: list[str] = []
        self._known = known
        self.outcome = ModelPass()

    def analyse(self, waiting: Callable[[], Iterator[Queued]]) -> Iterator[Analysis]:
        limit = self._reflect.batch_bytes
        try:
            while batch := next_batch(waiting(), limit):
                instructions = self._repository.instructions(self._reflect.instruction_files)
                has_news = any(map(digest_line, batch))
                sent = with_earlier(batch, self._earlier(), limit) if has_news else batch
                request = build_request(
                    sent, relevant(instructions, batch), self._known().values(), limit
                )
                candidates: list[Candidate] = []
                if request and self._dry_run:
                    self.requests.append(request)
                elif request:
                    if (answer := self._ask(request)) is None:
                        break
                    candidates = read_answer(answer, sent, self._known())
                    self.outcome.batches += 1
                yield Analysis([queued.id for queued in batch], candidates)
        except Failure as failure:
            self.outcome.failure = str(failure)
        self.outcome.sessions_waiting = len({queued.session for queued in waiting()})

    def _ask(self, request: str) -> Record | None:
        """The model's answer, or None if the pass has to pause."""
        if busy := self._busy_session():
            self.outcome.paused = f"session {short(busy)} is busy"
            return None
        before = take_fingerprint(self._repository)
        # The budget is booked first, so that a turn which is killed still counts.
        budget = spend(self._reflect.batch_cost_cap, up_to=self._reflect.nightly_cost_cap)
        if budget < _SMALLEST_BUDGET:
            self.outcome.paused = f"today's cap of ${self._reflect.nightly_cost_cap:.2f} is spent"
            return None
        turn = ask(self._reflect, SYSTEM_PROMPT, SCHEMA, request, budget)
        cost = budget if turn.cost is None else turn.cost
        spend(cost - budget)
        self.outcome.cost_usd += cost
        if changed := differences(before, take_fingerprint(self._repository)):
            also = f" ({turn.problem})" if turn.problem else ""
            raise Failure(
                f"the workspace's fingerprint changed during the model's turn: {listing(changed)};"
                f" its result is discarded{also}"
            )
        if turn.answer is None:
            raise Failure(turn.problem)
        return turn.answer

    def _busy_session(self) -> str | None:
        accounts, limit = known_accounts(self._settings), self._settings.max_state_file_bytes
        for process in read_registry(FileCache(), accounts, limit).processes:
            is_busy = process.status is ProcessStatus.BUSY and process.probe in (
                Probe.RUNNING,
                Probe.FAILED,
            )
            if is_busy and process.cwd and self._repository.owns(process.cwd):
                return process.session_id
        return None
