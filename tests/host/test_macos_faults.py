"""Faults of macOS, planted on whatever system runs the tests. None of this has run on a Mac."""

import ctypes
import errno
import os
import plistlib
import pwd
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack

import psutil
import pytest

from omcd.claude import policy
from omcd.host import descriptors, mounts, platforms
from omcd.host.platforms import MacOS
from omcd.host.processes import option_of, start_of, with_descendants
from tests.support.codex import ROOT, left_lock, rollout, turn
from tests.support.commands import eventually, kinds, omcd, sweep
from tests.support.world import A, B, Project, claude_home, read, waiting, write


@pytest.fixture(autouse=True)
def _macos(monkeypatch):
    monkeypatch.setattr(platforms, "PLATFORM", MacOS())
    monkeypatch.setattr(mounts, "_places", mounts._Places())


@pytest.fixture
def start(home):
    """Starts a program of the given name, which has a file open as its stdout."""
    with ExitStack() as stack:

        def start(name, path):
            program = shutil.copy(shutil.which("cat"), home / name)
            with path.open("a") as file:
                process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=file)
            return stack.enter_context(process)

        yield start


def register(project, session=A, pid=None, **fields):
    """Register a live process, with its start time in macOS's form."""
    pid = pid or os.getpid()
    project.register(session, pid, procStart=start_of(pid), **fields)


def alarms():
    return kinds(row for row in omcd("status", "--json").records if row["section"] == "attention")


def phase_of(session_id):
    return omcd("why", session_id, "--json").records[0]["phase"]


def guard(monkeypatch, folder, react):
    """Call `react` before any look at something beneath a folder."""

    def guarded(real):
        def call(path=".", *arguments, **options):
            if str(path).startswith(f"{folder}/"):
                react()
            return real(path, *arguments, **options)

        return call

    for name in ("stat", "lstat", "readlink", "open", "listdir", "scandir"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


def refuse():
    raise PermissionError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize("folder", ["Desktop", "Documents", "downloads"])
def test_an_open_privacy_dialog_holds_up_no_other_session(home, project, monkeypatch, folder):
    def wait_for_the_answer():
        is_worker = threading.current_thread() is threading.main_thread()
        assert answered.is_set() or not is_worker, "the worker would wait for the dialog"
        answered.wait()

    thesis, answered = Project(home / folder / "thesis"), threading.Event()
    register(thesis, B, os.getppid())
    thesis.deadlock()
    register(project, **waiting(9))
    guard(monkeypatch, home / folder, wait_for_the_answer)
    try:
        events = {event["event"]: event for event in sweep()}
    finally:
        answered.set()
    assert set(events) == {"session.waiting", "evidence.lost"}
    assert events["evidence.lost"]["path"] == str(home / folder)
    assert "privacy dialog" in events["evidence.lost"]["message"]
    eventually(lambda: not mounts.silent_mount(str(thesis.path)))
    assert "deadlock.detected cycle" in kinds(sweep())


def test_a_project_to_which_access_was_refused_is_reported_and_not_deleted(home, monkeypatch):
    thesis = Project(home / "Documents" / "thesis")
    register(thesis)
    guard(monkeypatch, home / "Documents", refuse)
    assert kinds(sweep()) == ["evidence.lost mount"]
    assert not mounts.is_deleted(str(thesis.path))


def test_a_guarded_folder_that_is_allowed_is_like_any_other(home):
    thesis = Project(home / "Documents" / "thesis")
    mode = thesis.mode("ralph", 99)
    assert kinds(sweep(thesis)) == ["mode.expired timeout"]
    assert not read(mode)["active"]
    assert mounts.is_deleted(f"{home}/Documents/gone")
    assert mounts.is_deleted(f"{home}/Desktop/gone")


def test_a_sweep_touches_no_file_that_another_process_has_open(home, project, start, monkeypatch):
    private, touched = write(home / "Library" / "Containers" / "mail" / "inbox.db", ""), []
    start("mail", private)
    start("codex", private)
    rollout(project, turn())
    left_lock()
    guard(monkeypatch, private.parent, lambda: touched.append(True))
    sweep()
    assert not touched


@pytest.fixture
def no_command_lines(monkeypatch):
    def cmdline(_process):
        raise SystemError("proc_cmdline returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "cmdline", cmdline)


def test_an_unreadable_command_line_costs_only_the_arguments(project, start, no_command_lines):
    rollout(project, turn(), 6)
    codex = start("codex-aarch64-apple-darwin", left_lock())
    project.mode("ralph", 1)  # This makes omcd look for unregistered Claude Code processes.
    assert (omcd("status", project).code, phase_of(ROOT)) == (0, "working")
    assert [each.program for each in with_descendants([codex.pid])] == [
        "codex-aarch64-apple-darwin"
    ]
    assert option_of(codex.pid, "--agent-name") is None


def test_a_codex_that_cannot_be_examined_has_not_crashed(project, start, monkeypatch):
    rollout(project, turn(), 6)
    codex = start("codex", left_lock())
    with monkeypatch.context() as planted:
        planted.setattr(descriptors, "_descriptors", lambda _pid: refuse())
        assert (alarms(), phase_of(ROOT)) == ([], "unknown")
    assert (alarms(), phase_of(ROOT)) == ([], "working")
    codex.kill()  # It stays a zombie, which cannot be examined either.
    os.waitid(os.P_PID, codex.pid, os.WEXITED | os.WNOWAIT)
    assert [alarm.split()[0] for alarm in alarms()] == ["session.crashed"]


class FileInfo(ctypes.Structure):
    """`struct vnode_fdinfowithpath`, by the sizes of its parts in <sys/proc_info.h>."""

    _fields_ = (
        ("proc_fileinfo", ctypes.c_byte * 24),
        ("vinfo_stat", ctypes.c_byte * 136),
        ("type_pad_and_fsid", ctypes.c_byte * 16),
        ("path", ctypes.c_char * 1024),
    )


class Libproc:
    """Stands in for macOS's library. Each descriptor of process 7 has a path or an errno."""

    def __init__(self, files):
        self._files = files

    def _fail(self, number):
        ctypes.set_errno(number)
        return 0

    def proc_pidinfo(self, pid, flavor, _argument, buffer, size):
        assert flavor == 1
        if pid != 7:
            return self._fail(errno.EPERM)
        if buffer is None:
            return 8 * (len(self._files) + 20)
        table = (ctypes.c_int32 * (size // 4)).from_buffer(buffer)
        table[: 2 * len(self._files) : 2] = list(self._files)
        return 8 * len(self._files)

    def proc_pidfdinfo(self, pid, descriptor, flavor, buffer, size):
        assert (flavor, size) == (2, ctypes.sizeof(FileInfo))
        found = self._files.get(descriptor, errno.EBADF) if pid == 7 else errno.EPERM
        if isinstance(found, int):
            return self._fail(found)
        FileInfo.from_buffer(buffer).path = found.encode()
        return size


def test_libproc_gives_the_paths_and_one_refused_file_costs_no_other(monkeypatch):
    files = {0: errno.EBADF, 1: "/tmp/größe.output", 5: errno.EPERM, 9: "/a.lock"}
    monkeypatch.setattr(descriptors, "HAS_PROC", False)
    monkeypatch.setattr(descriptors, "_libproc", lambda: Libproc(files))
    assert descriptors.output_paths(7) == ["/tmp/größe.output"]
    assert descriptors.open_paths(7) == ["/tmp/größe.output", "/a.lock"]
    for ask in (descriptors.output_paths, descriptors.open_paths):
        with pytest.raises(PermissionError):
            ask(8)


def test_this_systems_own_calls_give_the_paths(home):
    with (home / "out").open("w") as out, (home / "other").open("w") as other:
        command = [sys.executable, "-Ic", "input()"]
        options = {"stdin": subprocess.PIPE, "stdout": out, "pass_fds": [other.fileno()]}
        with subprocess.Popen(command, **options) as process:
            outputs = descriptors.output_paths(process.pid)
            opened = descriptors.open_paths(process.pid)
            process.communicate(b"\n")
    assert (out.name in outputs, other.name in outputs, other.name in opened) == (True, False, True)


ONLY_MANAGED = {"allowManagedHooksOnly": True}
OTHER_POLICY = {"model": "opus"}


@pytest.mark.parametrize(
    ("sources", "culprit"),
    [
        ({"server": ONLY_MANAGED}, "server"),
        ({"user": ONLY_MANAGED, "device": OTHER_POLICY}, "user"),
        ({"device": {"disableAllHooks": True}}, "device"),
        ({"server": {}, "user": b"<plist><dict>", "device": ONLY_MANAGED}, "device"),
        ({"device": b"bplist00", "file": ONLY_MANAGED}, "file"),
        ({"device": OTHER_POLICY}, None),
        ({"server": OTHER_POLICY, "device": ONLY_MANAGED}, None),
        ({"device": OTHER_POLICY, "file": ONLY_MANAGED}, None),
        (
            {"server": {"managedSourcesBehavior": "merge"} | OTHER_POLICY, "file": ONLY_MANAGED},
            "file",
        ),
    ],
)
def test_the_managed_source_that_applies_can_turn_the_hook_off(
    home, project, child, monkeypatch, sources, culprit
):
    monkeypatch.setattr(policy, "MANAGED_FOLDER", str(home / "managed"))
    monkeypatch.setattr(policy, "PREFERENCES_FOLDER", str(home / "preferences"))
    plist, user = "com.anthropic.claudecode.plist", pwd.getpwuid(os.getuid()).pw_name
    paths = {
        "server": claude_home() / "remote-settings.json",
        "user": home / "preferences" / user / plist,
        "device": home / "preferences" / plist,
        "file": home / "managed" / "managed-settings.json",
    }
    formats = {"user": plistlib.FMT_XML, "device": plistlib.FMT_BINARY}
    register(project, pid=child.pid)
    omcd("hook", "install")
    for source, content in sources.items():
        is_plist = source in formats and isinstance(content, dict)
        write(paths[source], plistlib.dumps(content, fmt=formats[source]) if is_plist else content)
    outcome = omcd("pause", A)
    assert str(paths[culprit]) in outcome.refusal if culprit else outcome.code == 0
    assert not culprit or str(paths[culprit]) in omcd("doctor", "--json").out
