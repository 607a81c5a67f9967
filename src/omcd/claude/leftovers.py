"""Links the user's other processes to the Claude Code sessions that started them.

To report a process as a session's leftover takes proof: its output file or its process group.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from omcd.claude.evidence import Evidence
from omcd.host import platforms
from omcd.host.processes import probe, summarise_all, with_descendants
from omcd.host.reading import Unreadable, modified_at
from omcd.model.facts import LeftoverCandidate, Output, Probe, Process

_TASK_OUTPUT = re.compile(r"/claude-\d+/[^/]+/(?P<session>[^/]+)/tasks/(?P<task>[^/]+)\.output$")


class ProcessLinks:
    """Which processes belong to which session, from one pass over all of the user's."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._writers: dict[str, set[int]] = defaultdict(set)
        self._members: dict[int, set[int]] = defaultdict(set)
        self._outputs: dict[tuple[str, str], set[int]] = defaultdict(set)  # By path and task id.
        for pid, group, outputs in summarise_all() if evidence.settings.inspect_processes else ():
            self._members[group].add(pid)
            for path in outputs:
                if found := _TASK_OUTPUT.search(path):
                    self._writers[found["session"]].add(pid)
                    self._outputs[path, found["task"]].add(pid)

    def outputs_of(self, process: Process) -> Iterator[Output]:
        """The output files of the commands that a Claude Code process is running.

        They are matched by parent pid, because after /clear their paths still name the old session.
        """
        for (path, task_id), pids in self._outputs.items():
            for pid in pids:
                with suppress(OSError, Unreadable):
                    state = platforms.PLATFORM.look_at(pid)
                    if state.parent == process.pid and (status := self._evidence.status(path)):
                        began = datetime.fromtimestamp(state.began, UTC)
                        yield Output(task_id, began, modified_at(status))

    def _gone_groups(self, session_id: str) -> list[int]:
        """The process groups that a session's dead processes led. Its MCP servers stay in those."""
        own = self._evidence.processes.get(session_id, ())
        gone = (process.pid for process in own if process.probe is Probe.GONE)
        return [pid for pid in gone if pid in self._members and probe(pid) is Probe.GONE]

    def pids_of(self, session_id: str) -> frozenset[int]:
        """The pids that a session may have left behind. Empty while all its own processes run."""
        probes = {process.probe for process in self._evidence.processes.get(session_id, ())}
        is_known = probes or self._evidence.index.folders_of(session_id)
        if probes == {Probe.RUNNING} or not is_known:
            return frozenset()
        members = (self._members[group] for group in self._gone_groups(session_id))
        return frozenset(self._writers.get(session_id, ())).union(*members)

    def sessions(self) -> Iterator[str]:
        """The ids of the sessions that may have left a process behind."""
        return filter(self.pids_of, {*self._writers, *self._evidence.processes})

    def candidates(self, session_id: str) -> tuple[LeftoverCandidate, ...]:
        if not (pids := self.pids_of(session_id)):
            return ()
        live = {p.pid for p in self._evidence.registry.processes if p.probe is Probe.RUNNING}
        group_of = {pid: g for g in self._gone_groups(session_id) for pid in self._members[g]}
        return tuple(
            LeftoverCandidate(
                pid=found.pid,
                parent=found.parent,
                began_at=found.began_at,
                program=found.program,
                writes_to_session=found.pid in self._writers.get(session_id, ()),
                orphan_of_group=group_of.get(found.pid) if found.is_orphan else None,
                has_live_kin=not found.family.isdisjoint(live),
                memory_bytes=found.memory_bytes,
                ports=found.ports,
            )
            for found in with_descendants(pids)
        )
