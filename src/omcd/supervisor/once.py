"""`omcd sweep`: a single pass, with what a daemon would learn from the passes around it."""

import time
from collections.abc import Sequence

from omcd.audit import Audit
from omcd.config import Settings
from omcd.model import Location
from omcd.rules.reports import is_settled
from omcd.supervisor.discovery import Discovery
from omcd.supervisor.observe import NO_PROJECT
from omcd.supervisor.presence import unnoticed_jump
from omcd.supervisor.survey import Assessment
from omcd.supervisor.sweeper import Sweeper


class SingleSweep:
    def __init__(self, settings: Settings, audit: Audit, *, dry_run: bool) -> None:
        self._settings = settings
        self._sweeper = Sweeper(settings, audit, dry_run=dry_run, repeat=True)
        self._mid_write: list[Location] = []
        self.projects = 0
        self.held = 0

    def run(self, named: Sequence[str]) -> list[str]:
        """Sweep, and return the cause of each failure."""
        sweeper = self._sweeper
        if jump := unnoticed_jump(self._settings):
            sweeper.hold(jump)
        lookout = sweeper.new_lookout()
        locations = Discovery(named, lookout).locations()
        self.projects = len(locations)
        sweeper.sweep(lookout, [*locations, NO_PROJECT], is_all=True, after_each=self._note)
        if self._mid_write:
            # A second look tells a damaged file from one that a hook was writing.
            time.sleep(self._settings.unreadable_delay.total_seconds())
            sweeper.repeat = False
            sweeper.sweep(sweeper.new_lookout(), list(self._mid_write), is_all=False)
        return list(sweeper.failures.values())

    def _note(self, assessment: Assessment) -> None:
        case = assessment.case
        self.held += len(assessment.decision.held)
        if not all(is_settled(case, obstacle) for obstacle in case.project.obstacles):
            self._mid_write.append(case.project.location)
