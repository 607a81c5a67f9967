"""The analyser that asks `claude -p`. Material counts as sent only once it has been answered."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import field

from omcd.base.errors import Failure
from omcd.base.wording import listing, short
from omcd.claude.headless import ask, find_claude
from omcd.claude.registry import read_registry
from omcd.config.paths import data_folder
from omcd.config.settings import ReflectSettings, Settings
from omcd.host.reading import FileCache, read_object
from omcd.host.writing import flock, write_atomically
from omcd.model.facts import Diagnosis, Probe, ProcessStatus, Record
from omcd.model.stored import Stored
from omcd.programs import OMC_RUNNER
from omcd.reflect.analysers.answers import Answer, parse_answer
from omcd.reflect.analysers.fingerprint import differences, take_fingerprint
from omcd.reflect.analysers.prompt import SCHEMA, SYSTEM_PROMPT
from omcd.reflect.ingest.ledger import Item, Ledger
from omcd.reflect.material import Material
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


# In dollars. A request with a smaller budget would get no answer.
_SMALLEST_BUDGET = 0.001


@dataclass
class ModelPass:
    batches: int = 0
    cost_usd: float = 0.0
    sessions_waiting: int = 0
    paused: str | None = None
    failure: str | None = None


class ClaudeAnalyser:
    """Asks a model about the material that is new."""

    def __init__(self, repository: Repository, settings: Settings, ledger: Ledger) -> None:
        self._repository = repository
        self._settings = settings
        self._reflect = settings.reflect
        self._ledger = ledger
        self.outcome = ModelPass()

    def answers(
        self, material: Material, requests: Iterable[tuple[str, Sequence[Item]]]
    ) -> Iterator[tuple[Answer, Sequence[Item]]]:
        """Yield each answer with its material. It must be stored before the next is asked for."""
        unsent = [item for item in material.items if not item.is_sent]
        try:
            for request, batch in requests:
                if (answer := self._ask(request)) is None:
                    break
                yield parse_answer(answer), batch
                self.outcome.batches += 1
                self._ledger.mark_sent(batch)
                self._ledger.commit()
                del unsent[: len(batch)]
        except Failure as failure:
            self.outcome.failure = str(failure)
        self.outcome.sessions_waiting = len({s.session for item in unsent for s in item.sightings})

    def _ask(self, request: str) -> Record | None:
        """The model's answer, or None if the pass has to pause."""
        if busy := self._busy_session():
            self.outcome.paused = f"session {short(busy)} is busy"
            return None
        before = take_fingerprint(self._repository)
        # Book the whole budget first, so that a request that is killed still counts to the cap.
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
        accounts = known_accounts(self._settings, [OMC_RUNNER])
        limit = self._settings.max_state_file_bytes
        for process in read_registry(FileCache(), accounts, limit).processes:
            may_run = process.probe in (Probe.RUNNING, Probe.FAILED)
            is_busy = may_run and process.status is ProcessStatus.BUSY
            if is_busy and process.cwd and self._repository.owns(process.cwd):
                return process.session_id
        return None


def diagnosis(settings: ReflectSettings) -> Diagnosis:
    """What `omcd doctor` says of this analyser."""
    if program := find_claude(settings):
        return Diagnosis("analyser", "ok", f"claude, at {program}")
    fix = "install Claude Code, or set reflect.claude_path"
    return Diagnosis("analyser", "fail", f"{settings.claude_path} was not found", fix)
