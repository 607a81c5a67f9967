"""The daemon's timers and its table of jobs, `JOBS`. APScheduler runs both.

A timer only wakes the worker. A job is work that the worker must not wait for: it runs in a child
process or a thread, and its outcome is handed back to the worker to be logged.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from datetime import time as TimeOfDay  # noqa: N812
from functools import partial
from typing import NamedTuple

from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.base import BaseScheduler
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger

from omcd.base.errors import explain
from omcd.config.settings import Settings
from omcd.daemon.following import SettingsFile, Upgrade
from omcd.daemon.wakeups import Wakeup, Wakeups
from omcd.host.children import ChildProcess
from omcd.host.sqlite import load_json
from omcd.host.threads import Cancelled, ThreadCall, TimedOut
from omcd.model.events import ReflectFailed
from omcd.notify.heartbeat import HeartbeatLog, fetch
from omcd.observe.snapshot import Snapshot
from omcd.store.audit import entry, parse_events
from omcd.store.database import open_database, read_note, write_note
from omcd.store.diagnostics import log_failed_job
from omcd.sweep.cycle import SweepOptions

_DAY = timedelta(days=1)
_REFLECT_DATE = "reflect_date"
# A threshold is crossed only once it is exceeded, so its timer fires a moment later.
_JUST_AFTER = timedelta(milliseconds=1)
# By default APScheduler skips a run that is over a second late, as after a suspend, and one that
# is due while the previous run is still returning.
_NEVER_SKIP = {"misfire_grace_time": None, "coalesce": True, "max_instances": 3}

Runner = ChildProcess | ThreadCall


@dataclass
class JobContext:
    """What the jobs need from the daemon. Only the worker's thread touches it."""

    options: SweepOptions
    named: Sequence[str]  # The projects on the command line, if any.
    wakeups: Wakeups
    settings_file: SettingsFile
    heartbeat: HeartbeatLog
    upgrade: Upgrade
    # These three describe the latest pass.
    folders: Sequence[str] = ()
    is_sound: bool = False  # It was no dry run, and it swept everything.
    is_phone_cut_off: bool = False
    started_at: dict[str, datetime] = field(default_factory=dict)  # By the job's name.
    previous_reflect_date: str | None = None

    @property
    def settings(self) -> Settings:
        return self.options.settings


class Job(NamedTuple):
    # Asked after each pass for the time at which the job is next due, if there is one. A time
    # in the future sets a timer for another pass, after which the trigger is asked again.
    trigger: Callable[[JobContext, Snapshot], datetime | None]
    prepare: Callable[[JobContext], Runner]
    time_limit: Callable[[Settings], timedelta]
    # Called when a run ends, with its error or None.
    log: Callable[[JobContext, Exception | None], None]


# Reading the history of transcripts, for the figures of spend


def _history_due(ctx: JobContext, snapshot: Snapshot) -> datetime | None:
    """Due at once if a sweep left a large transcript unread, and otherwise at intervals."""
    now, last = snapshot.now, ctx.started_at.get("history")
    if snapshot.transcripts.left_unread:
        return now
    if last and abs(now - last) <= ctx.settings.history_interval:
        return None
    has_news = snapshot.sessions.written_since(last or now - ctx.settings.usage_retention)
    return now if has_news else None


def _history(ctx: JobContext) -> Runner:
    return ChildProcess("omcd.observe.history", settings=ctx.settings.public)


# Writing `metrics_file`


def _metrics_due(ctx: JobContext, snapshot: Snapshot) -> datetime | None:
    return snapshot.now if ctx.settings.metrics_file else None


def _metrics(ctx: JobContext) -> Runner:
    return ChildProcess("omcd.queries.metrics", settings=ctx.settings, named=ctx.named)


# The daily summary at `report_at`


def _summary_due(ctx: JobContext, snapshot: Snapshot) -> datetime | None:
    """Due once a day. After a restart, the child itself finds out whether today's has gone."""
    now, last = snapshot.now.astimezone(), ctx.started_at.get("summary")
    if not ctx.is_sound or (last and last.astimezone().date() == now.date()):
        return None
    return now if ctx.settings.report_at and now.time() >= ctx.settings.report_at else None


def _summary(ctx: JobContext) -> Runner:
    return ChildProcess("omcd.queries.summary", settings=ctx.settings.public, named=ctx.named)


def _log_summary(ctx: JobContext, error: Exception | None) -> None:
    log_failed_job("summary", error)
    if error:
        del ctx.started_at["summary"]  # So it is tried again after the next pass.


# The nightly run of reflect


def is_reflect_due(local_now: datetime, last_run: date | None, at: TimeOfDay) -> bool:
    """Asked after every pass, this copes with DST, suspend and downtime, as cron would not."""
    today = local_now.date()
    # A last run far in the future means that the clock was wrong then, so it does not count.
    if last_run is not None and today <= last_run <= today + _DAY:
        return False
    has_missed_a_night = last_run is not None and last_run < today - _DAY
    return has_missed_a_night or local_now.time() >= at


def _local_now() -> datetime:
    return datetime(*time.localtime(datetime.now(UTC).timestamp())[:6])  # noqa: DTZ001


def _reflect_due(ctx: JobContext, snapshot: Snapshot) -> datetime | None:
    if ctx.options.dry_run or not ctx.settings.reflect.enabled:
        return None
    now, at = _local_now(), ctx.settings.reflect.at
    with open_database() as database:
        stored = ctx.previous_reflect_date = read_note(database, _REFLECT_DATE, str)
    if is_reflect_due(now, load_json(stored, date.fromisoformat) if stored else None, at):
        return snapshot.now
    day = now.date() if now.time() < at else now.date() + _DAY
    tonight = datetime.fromtimestamp(time.mktime(datetime.combine(day, at).timetuple()), UTC)
    # In the hour that DST repeats, that local time may name a moment that has passed.
    return tonight if tonight > datetime.now(UTC) else None


def _reflect(ctx: JobContext) -> Runner:
    # The date is stored first, so that a run which kills the daemon is not repeated at each start.
    with open_database() as database:
        write_note(database, _REFLECT_DATE, str(_local_now().date()))

    def echo(output: bytes) -> None:
        """Show on the daemon's console an event that the child has put in the audit log."""
        for event in parse_events([output]):
            ctx.wakeups.post(partial(ctx.options.audit.show, event))

    return ChildProcess(
        "omcd.reflect.night",
        on_output=echo,
        seconds_to_finish=1,
        settings=ctx.settings.public,
        folders=list(ctx.folders),
        discovers=ctx.settings.discover and not ctx.named,
    )


def _log_reflect(ctx: JobContext, error: Exception | None) -> None:
    if isinstance(error, Cancelled):
        # Put the date back, so that the run is started again.
        with suppress(Exception), open_database() as database:
            write_note(database, _REFLECT_DATE, ctx.previous_reflect_date)
    elif error:
        reason = ReflectFailed.TIMEOUT if isinstance(error, TimedOut) else ReflectFailed.CRASHED
        ctx.options.announce(entry("error", reason, f"reflect's process failed: {explain(error)}"))


# Fetching `heartbeat_url`


def _heartbeat_due(ctx: JobContext, snapshot: Snapshot) -> datetime | None:
    """A heartbeat says that trouble would be both seen and sent, so it needs both to work."""
    if not ctx.settings.heartbeat_url or not ctx.is_sound or ctx.is_phone_cut_off:
        return None
    now, last = snapshot.now, ctx.started_at.get("heartbeat")
    return None if last and abs(now - last) < ctx.settings.heartbeat_interval else now


def _heartbeat(ctx: JobContext) -> Runner:
    seconds = ctx.settings.notify_time_limit.total_seconds()
    return ThreadCall(partial(fetch, ctx.settings.heartbeat_url, seconds))


# Trying an upgrade


def _upgrade_trial(ctx: JobContext) -> Runner:
    ctx.upgrade.begin_trial()
    path = ctx.settings_file.required_path
    config = ["--config", str(path)] if path else []
    return ChildProcess("omcd", ["run", "--check", *config, "--", *ctx.named])


JOBS = {
    "history": Job(
        _history_due,
        _history,
        time_limit=lambda _: timedelta(hours=1),
        log=lambda _, error: log_failed_job("history", error),
    ),
    "metrics": Job(
        _metrics_due,
        _metrics,
        time_limit=lambda _: timedelta(minutes=30),
        log=lambda _, error: log_failed_job("metrics", error),
    ),
    "summary": Job(
        _summary_due,
        _summary,
        time_limit=lambda _: timedelta(minutes=30),
        log=_log_summary,
    ),
    "reflect": Job(
        _reflect_due,
        _reflect,
        time_limit=lambda settings: settings.reflect.time_limit,
        log=_log_reflect,
    ),
    "heartbeat": Job(
        _heartbeat_due,
        _heartbeat,
        time_limit=lambda settings: settings.notify_time_limit,
        log=lambda ctx, error: ctx.heartbeat.record(error),
    ),
    # The worker starts this one itself, since an upgrade may be the cure for passes that fail.
    "upgrade": Job(
        lambda _ctx, _snapshot: None,
        _upgrade_trial,
        time_limit=lambda _: timedelta(minutes=5),
        log=lambda ctx, error: ctx.upgrade.end_trial(error),
    ),
}


class Scheduler:
    def __init__(self, backend: BaseScheduler, ctx: JobContext) -> None:
        self._backend = backend
        self._ctx = ctx
        self._running: dict[str, Runner] = {}
        self._timers: dict[str, datetime | None] = {}

    def restart_sweeps(self) -> None:
        """Count `sweep_interval` from now. The old timer would wait out a clock set back."""
        seconds = self._ctx.settings.sweep_interval.total_seconds()
        trigger = IntervalTrigger(seconds=seconds, timezone=UTC)
        self._add("sweep", trigger, partial(self._ctx.wakeups.request, Wakeup.SWEEP_ALL))

    def set_deadline(self, at: datetime | None) -> None:
        """Wake the worker when a rule's next threshold is crossed, or a notification is due."""
        self._set_timer("deadline", at + _JUST_AFTER if at else None, Wakeup.SWEEP_DUE)

    def start_due_jobs(self, snapshot: Snapshot) -> None:
        for name, job in JOBS.items():
            if name in self._running:
                continue
            at = job.trigger(self._ctx, snapshot)
            if at and at <= snapshot.now:
                self.start(name)
            else:
                self._set_timer(f"timer for {name}", at, Wakeup.SWEEP_ALL)

    def start(self, name: str) -> None:
        """Start a job, unless it is running."""
        if name in self._running:
            return
        job, ctx = JOBS[name], self._ctx
        runner = self._running[name] = job.prepare(ctx)
        now = ctx.started_at[name] = datetime.now(UTC)
        run = partial(self._run, name, runner, job.time_limit(ctx.settings))
        self._add(name, DateTrigger(now, UTC), run)

    def cancel(self, name: str) -> None:
        if runner := self._running.get(name):
            runner.cancel()

    def close(self) -> None:
        """End the jobs, wait for their children, and log their outcomes."""
        self._backend.remove_all_jobs()
        for runner in self._running.values():
            runner.cancel()
        self._backend.shutdown()
        self._ctx.wakeups.run_posted()
        for never_started in list(self._running):
            self._finish(never_started, Cancelled())

    def _run(self, name: str, runner: Runner, time_limit: timedelta) -> None:
        """Run a job in one of APScheduler's threads."""
        try:
            runner.run(time_limit)
        except Exception as error:  # noqa: BLE001 - The job's `log` gets it.
            self._ctx.wakeups.post(partial(self._finish, name, error))
        else:
            self._ctx.wakeups.post(partial(self._finish, name, None))

    def _finish(self, name: str, error: Exception | None) -> None:
        del self._running[name]
        JOBS[name].log(self._ctx, error)

    def _add(self, name: str, trigger: object, call: Callable[[], None]) -> None:
        self._backend.add_job(call, trigger, id=name, replace_existing=True, **_NEVER_SKIP)

    def _set_timer(self, name: str, at: datetime | None, request: Wakeup) -> None:
        is_pending = at is None or self._backend.get_job(name) is not None
        if at == self._timers.get(name) and is_pending:
            return
        self._timers[name] = at
        if at:
            self._add(name, DateTrigger(at, UTC), partial(self._ctx.wakeups.request, request))
        else:
            with suppress(JobLookupError):
                self._backend.remove_job(name)
