import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import (
    acting,
    alarms,
    backlog,
    corpus,
    daemon,
    history,
    month,
    reflecting,
    replaying,
    spending,
    sweeping,
)
from tests.support.isolation import is_inside, restart_with_own_pids
from tests.support.world import scratch_environment

BENCHMARKS = {
    "month": month.month,
    "corpus": corpus.corpus,
    "alarms": alarms.alarms,
    "codex": replaying.codex,
    "history": history.history,
    "busy": history.busy,
    "inactive": history.inactive,
    "worktrees": history.worktrees,
    "sweep": sweeping.sweep,
    "start": sweeping.start,
    "deadlock": sweeping.deadlock,
    "memory": daemon.memory,
    "idle": daemon.idle,
    "latency": daemon.latency,
    "deadline": daemon.deadline,
    "lock": acting.lock,
    "backlog": backlog.backlog,
    "churn": acting.churn,
    "slowdown": spending.slowdown,
    "long": spending.long_session,
    "daily": spending.daily,
    "hook": spending.hook,
    "reflect": reflecting.reflect,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"no such benchmark: {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
restart_with_own_pids()
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
if not is_inside():
    print("Without a pid namespace, the search for leftover processes is off.")
for variable in [name for name in os.environ if name.startswith(("OMC", "CLAUDE"))]:
    del os.environ[variable]
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory(prefix="omcd-benchmark-") as folder:
        home = Path(folder).resolve()
        os.environ.update(scratch_environment(home), OMCD_REFLECT_ENABLED="false")
        os.chdir(home)
        print(f"\n{name}", flush=True)
        BENCHMARKS[name](home)
        os.chdir("/")
