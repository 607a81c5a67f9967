"""The state of things in Prometheus's text format. No label holds a session's or an agent's id."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from omcd.base.wording import LIST_PRICES
from omcd.config.settings import Settings
from omcd.host.writing import write_atomically
from omcd.model.events import CATALOGUE, Section
from omcd.observe.history import read_history
from omcd.observe.snapshot import Snapshot
from omcd.queries.rows import Rows, RowState
from omcd.queries.status import StatusReport
from omcd.store.diagnostics import run_as_child
from omcd.store.usage import UsageStore

_PERIODS = {"10m": timedelta(minutes=10), "24h": timedelta(hours=24), "30d": timedelta(days=30)}
_STATES = (RowState.WORKING, RowState.IDLE, RowState.NEEDS_YOU, RowState.HIDDEN)


def metrics_text(named: Sequence[str], settings: Settings) -> bytes:
    registry, snapshot = CollectorRegistry(), Snapshot(settings, may_write=True)
    gauge = partial(Gauge, namespace="omcd", registry=registry)
    oldest = snapshot.now - max(_PERIODS.values())
    unseen = read_history(snapshot.transcripts.usage, snapshot.sessions.indexes, oldest)
    _add_spend(gauge, snapshot)
    status = StatusReport(named, snapshot)
    swept = status.daemon.last_good_sweep
    swept_at = swept.timestamp() if swept else 0
    unreadable = status.rows.in_section(Section.UNREADABLE)
    blind_spots = len(unseen) + len(status.failures) + len(unreadable)
    gauge("daemon_up", "Whether the daemon runs.").set(status.daemon.is_running)
    gauge("last_sweep_timestamp_seconds", "When it last swept everything.").set(swept_at)
    is_healthy = status.is_daemon_healthy
    gauge("daemon_healthy", "Whether it runs, sweeps, and is of this version.").set(is_healthy)
    gauge("projects", "Projects with OMC state.").set(status.projects)
    gauge("open_findings", "Reflect's open findings.").set(status.finding_count)
    gauge("blind_spots", "Files and scopes that could not be looked at.").set(blind_spots)
    _add_sessions(gauge, status.rows)
    return generate_latest(registry)


def _add_sessions(gauge: Callable[..., Gauge], rows: Rows) -> None:
    sessions = gauge("sessions", "Sessions, by their rows in status.", ["state"])
    for state in _STATES:
        sessions.labels(state).set(len(rows.in_state(state)))
    troubles = gauge("needs_person", "Trouble that needs a person.", ["event", "reason"])
    # Export a zero for every kind of trouble, since an alert cannot test an absent series.
    for reasons, event in CATALOGUE.items():
        for reason in reasons if event.needs_person else ():
            troubles.labels(event.name, reason.value).set(0)
    for each in rows.in_section(Section.ATTENTION):
        troubles.labels(each.event["event"], each.event["reason"]).inc()


def _add_spend(gauge: Callable[..., Gauge], snapshot: Snapshot) -> None:
    now, prices, usage = snapshot.now, snapshot.prices, snapshot.transcripts.usage
    tokens = gauge("tokens", "Tokens used in the last period.", ["period", "model", "kind"])
    costs = gauge("cost_usd", f"Spend in the last period, {LIST_PRICES}.", ["period", "model"])
    for period, length in _PERIODS.items():
        found = usage.use(partial(UsageStore.sums, prices=prices, window=(now - length, now)))
        for *_, billed in found:
            model = prices.name_of(billed.model)
            costs.labels(period, model).inc(prices.cost(billed).usd)
            for kind, number in billed.tokens._asdict().items():
                tokens.labels(period, model, kind).inc(number)


def _write_file(settings: Settings, named: Sequence[str]) -> None:
    """Write the metrics atomically, readable by node_exporter, which runs as another user."""
    write_atomically(settings.metrics_file, metrics_text(named, settings), mode=0o644)


if __name__ == "__main__":
    run_as_child(_write_file)
