import gc
import os
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import isolation  # noqa: E402
from tests.support.commands import Daemon  # noqa: E402
from tests.support.endpoint import notification_service  # noqa: E402
from tests.support.world import Project, scratch_environment  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # As omcd itself does. At the default, collecting takes a tenth of a run.
# A shell starts a background job with Ctrl-C ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name != "e2e")  # So that no long one comes last.
    for item in items:
        has_daemon = "start_daemon" in item.fixturenames
        if has_daemon or item.get_closest_marker("isolated") or "sigkill" in item.name:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if pyfuncitem.get_closest_marker("isolated") and not isolation.is_inside():
        isolation.rerun_inside(pyfuncitem)
        return True
    return None


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the real home, Claude Code folder, settings or service manager."""
    folder = tmp_path / "home"
    inherited = (
        "OMC",
        "CLAUDE",
        "CODEX",
        "XDG_",
        "ANTHROPIC",
        "GIT_",
        "DBUS_",
        "WATCHDOG_",
        "NOTIFY_",
    )
    others = ("JOURNAL_STREAM", "FORCE_COLOR", "NO_COLOR", "VISUAL", "EDITOR")
    for name in list(os.environ):
        if name.startswith(inherited + others) and name != "GIT_SSL_CAINFO":
            monkeypatch.delenv(name)
    for name, value in scratch_environment(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("OMCD_REFLECT_ENABLED", "false")
    monkeypatch.setenv("OMCD_STOP_CONFIRM_DELAY", "0s")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def project(home):
    return Project(home / "api")


@pytest.fixture
def time_zone(monkeypatch):
    def choose(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield choose
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def child():
    """A process that runs until the test ends it."""
    command = [sys.executable, "-Ic", "import sys; sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        yield process


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("OMCD_NOTIFY_GATHER_TIME", "0s")
    with notification_service() as server:
        yield server


@pytest.fixture
def start_daemon(home):
    daemons = []

    def start(*arguments, **options):
        daemons.append(Daemon(*arguments, **options))
        daemons[-1].wait_until_ready()
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()
