"""The machine at one moment."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain

from omcd.brake.markers import Brakes
from omcd.config.settings import Settings
from omcd.host.clock import start_of_day
from omcd.host.missing_files import KnownFiles, MissingFiles
from omcd.host.mounts import silent_mount
from omcd.host.reading import FileCache, Unreadable
from omcd.model.facts import Account, Probe, Process, Quota
from omcd.model.memory import MachineMemory
from omcd.model.spend import Cost, PriceList, total
from omcd.observe.places import Places, Whereabouts
from omcd.observe.quotas import current_quotas
from omcd.observe.sessions import Sessions, processes_of
from omcd.observe.transcripts import Transcripts, UsageAccess
from omcd.omc.names import hud_caches
from omcd.programs import OMC_RUNNER, OTHER_PROGRAMS
from omcd.store.seen import recall_machine, remember_machine, remember_processes
from omcd.store.usage import UsageStore
from omcd.transcripts.program import ProgramSessions, Surroundings


class Snapshot:
    """The evidence that all scopes share."""

    def __init__(
        self,
        settings: Settings,
        cache: FileCache | None = None,
        *,
        may_write: bool = False,
        read_limit: int | None = None,
    ) -> None:
        """Look at the machine. With `may_write`, what is read of transcripts is kept."""
        self.settings = settings
        self.cache = cache = cache or FileCache()
        self.now = datetime.now(UTC)
        self.memory = recall_machine()
        self.brakes = Brakes()
        known_files = KnownFiles(self.memory.seen, self.now, settings.lost_evidence_limit)
        self.missing_files = MissingFiles(known_files)
        self.places = Places(settings, cache, self.missing_files)
        self.transcripts = Transcripts(UsageAccess(may_write=may_write), read_limit)
        around = Surroundings(
            settings,
            self.now,
            self.memory,
            cache,
            self.missing_files,
            self.transcripts,
            self.brakes.put_on,
        )
        self.omc_runner = OMC_RUNNER.look(around)
        self.programs: dict[str, ProgramSessions] = {OMC_RUNNER.name: self.omc_runner}
        self.programs |= {program.name: program.look(around) for program in OTHER_PROGRAMS}
        programs = list(self.programs.values())
        self.sessions = Sessions(programs, self.places, self.transcripts, settings, self.now)

    @property
    def accounts(self) -> list[Account]:
        return [account for program in self.programs.values() for account in program.accounts]

    @cached_property
    def registered(self) -> Whereabouts:
        """Where the processes work that may be using OMC's state."""
        return Whereabouts(self.places, processes_of(self.omc_runner))

    @cached_property
    def unknown_processes(self) -> Whereabouts:
        found = self.omc_runner.unknown_processes() if self.settings.inspect_processes else ()
        return Whereabouts(self.places, found)

    @cached_property
    def prices(self) -> PriceList:
        return PriceList(self.settings.prices)

    @cached_property
    def spent_today(self) -> Cost | None:
        """The machine's spend since local midnight, if it has a budget and that is known."""
        if not self.settings.daily_budget:
            return None
        today = start_of_day(self.now), self.now
        with_process = (process.session_id for process in self.sessions.processes)
        session_ids = {*with_process, *self.sessions.written_since(today[0])}

        def list_files() -> Iterator[str]:
            for session_id in session_ids:
                with suppress(Unreadable):  # Its own look says why.
                    yield from self.sessions.program_of(session_id).index.files_of(session_id)

        def add_up(store: UsageStore) -> Cost:
            sums = store.sums(self.prices, window=today)
            return total(self.prices.cost(each.billed) for each in sums)

        return self.transcripts.query(list_files, add_up)

    @cached_property
    def quotas(self) -> tuple[Quota, ...]:
        sessions = self.sessions
        figures = [each for path in self._hud_caches() for each in self.omc_runner.quotas_in(path)]
        for program in self.programs.values():
            own = [each for each in sessions.recent_ids if sessions.program_of(each) is program]
            figures += program.quotas(own)
        found = ((quota, sessions[session_id]) for session_id, quota in figures)
        return current_quotas(self.memory.quotas, found, self.now, self.settings.grace)

    def _hud_caches(self) -> list[str]:
        """The files in which OMC's HUD may have kept a live or recent session's quota."""
        folders = dict(self.sessions.recent.first_folders)
        folders |= {process.session_id: process.cwd for process in processes_of(self.omc_runner)}
        paths = {
            path
            for session_id, folder in folders.items()
            for place in (self.places.locations_of(folder) if folder else ())
            if not silent_mount(place.root)
            for path in hud_caches(place.root, session_id)
        }
        return sorted(paths)

    @property
    def is_remembered(self) -> bool:
        """Whether omcd's memory has all the processes and files that this look shows."""
        before = _keys_of_running(chain.from_iterable(self.memory.processes.values()))
        running = _keys_of_running(self.sessions.processes)
        ended = set(map(_key_of, self.sessions.processes)) - running
        has_same_processes = running <= before and ended.isdisjoint(before)
        return has_same_processes and self.missing_files.known_files.seen == self.memory.seen

    @property
    def to_remember(self) -> MachineMemory:
        memory = self.memory._replace(quotas=self.quotas, seen=self.missing_files.known_files.seen)
        return self.omc_runner.updated(memory, self.sessions.recent_ids)

    def remember(self, database: sqlite3.Connection) -> None:
        for name, program in self.programs.items():
            remember_processes(database, name, processes_of(program), self.now)
        remember_machine(database, self.memory, self.to_remember)


def _key_of(process: Process) -> tuple[object, ...]:
    return process.identity, process.pid, process.session_id


def _keys_of_running(processes: Iterable[Process]) -> set[tuple[object, ...]]:
    return {_key_of(process) for process in processes if process.probe is Probe.RUNNING}
