"""The state of things in Prometheus's text format. No label holds a session's or an agent's id."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from omcd.base.wording import LIST_PRICES
from omcd.config.settings import Settings
from omcd.host.writing import write_atomically
from omcd.model.events import CATALOGUE, Section
from omcd.observe.history import read_history
from omcd.observe.snapshot import Snapshot
from omcd.queries.rows import RowState
from omcd.queries.status import StatusReport, take_status
from omcd.store.diagnostics import run_as_child
from omcd.store.usage import UsageStore

_PERIODS = {"10m": timedelta(minutes=10), "24h": timedelta(hours=24), "30d": timedelta(days=30)}
_STATES = (RowState.WORKING, RowState.IDLE, RowState.NEEDS_YOU, RowState.HIDDEN)


class _Gauges:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()

    def add(self, name: str, meaning: str, value: float) -> None:
        Gauge(f"omcd_{name}", meaning, registry=self.registry).set(value)

    def add_labelled(
        self, name: str, meaning: str, labels: str, values: Mapping[tuple[str, ...], float]
    ) -> None:
        gauge = Gauge(f"omcd_{name}", meaning, labels.split(), registry=self.registry)
        for key, value in values.items():
            gauge.labels(*key).set(value)


def metrics_text(named: Sequence[str], settings: Settings) -> bytes:
    gauges, snapshot = _Gauges(), Snapshot(settings, may_write=True)
    unseen = _add_spend(gauges, snapshot)
    status = take_status(named, snapshot)
    swept = status.daemon.last_good_sweep
    gauges.add("daemon_up", "Whether the daemon runs.", status.daemon.is_running)
    gauges.add(
        "last_sweep_timestamp_seconds",
        "When it last swept everything.",
        swept.timestamp() if swept else 0,
    )
    is_healthy = status.daemon.is_running and not status.daemon.fault(snapshot.now)
    gauges.add("daemon_healthy", "Whether it runs, sweeps, and is of this version.", is_healthy)
    gauges.add("projects", "Projects with OMC state.", status.projects)
    gauges.add(
        "open_findings", "Reflect's open findings.", sum(map(len, status.open_findings.values()))
    )
    blind_spots = unseen + len(status.failures) + len(status.rows.in_section(Section.UNREADABLE))
    gauges.add("blind_spots", "Files and scopes that could not be looked at.", blind_spots)
    _add_sessions(gauges, status)
    return generate_latest(gauges.registry)


def _add_sessions(gauges: _Gauges, status: StatusReport) -> None:
    counts: dict[tuple[str, ...], float] = {
        (state.value,): len(status.rows.in_state(state)) for state in _STATES
    }
    gauges.add_labelled("sessions", "Sessions, by their rows in status.", "state", counts)
    # Export a zero for every kind of trouble, since an alert cannot test an absent series.
    trouble: dict[tuple[str, ...], float] = {
        (event.name, reason.value): 0
        for reasons, event in CATALOGUE.items()
        if event.needs_person
        for reason in reasons
    }
    for each in status.rows.in_section(Section.ATTENTION):
        trouble[each.event["event"], each.event["reason"]] += 1
    gauges.add_labelled("needs_person", "Trouble that needs a person.", "event reason", trouble)


def _add_spend(gauges: _Gauges, snapshot: Snapshot) -> int:
    """Add the gauges of spend, and return how many files could not be read."""
    now, prices, usage = snapshot.now, snapshot.prices, snapshot.transcripts.usage
    tokens: dict[tuple[str, ...], float] = defaultdict(float)
    costs: dict[tuple[str, ...], float] = defaultdict(float)
    unseen = read_history(usage, snapshot.sessions.indexes, now - max(_PERIODS.values()))
    for period, length in _PERIODS.items():
        found = usage.use(partial(UsageStore.sums, prices=prices, window=(now - length, now)))
        for *_, billed in found:
            model = prices.name_of(billed.model)
            costs[period, model] += prices.cost(billed).usd
            for kind, number in billed.tokens._asdict().items():
                tokens[period, model, kind] += number
    gauges.add_labelled("tokens", "Tokens used in the last period.", "period model kind", tokens)
    gauges.add_labelled(
        "cost_usd", f"Spend in the last period, {LIST_PRICES}.", "period model", costs
    )
    return len(unseen)


def _write_file(settings: Settings, named: Sequence[str]) -> None:
    """Write the metrics atomically, readable by node_exporter, which runs as another user."""
    write_atomically(settings.metrics_file, metrics_text(named, settings), mode=0o644)


if __name__ == "__main__":
    run_as_child(_write_file)
