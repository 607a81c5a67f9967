"""The hook as Claude Code runs it: the command in its settings, through a shell."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest
from freezegun import freeze_time

from omcd.brake import scripts
from tests.support.commands import PATIENCE_SECONDS, audit_log, eventually, kinds, omcd, sweep
from tests.support.crashes import crashes
from tests.support.formats import restore
from tests.support.hook_settings import FORMS, lay_out
from tests.support.records import call, costing, prompt, reply, result
from tests.support.world import REPOSITORY, A, B, ago, claude_home, data_folder, read, stamp, write

pytestmark = pytest.mark.slow

FILES = {
    "empty object": "{}",
    "two spaces": '{\n  "model": "opus",\n  "env": {"É": "\\u00e9"}\n}\n',
    "tabs, CRLF and a BOM": '\ufeff{\r\n\t"a": 1.50,\r\n\t"hooks": {}\r\n}',
    "minified": (
        '{"hooks":{"Stop":[],"PreToolUse":[{"hooks":[{"type":"command","command":"mine"}]}]},"z":1}'
    ),
    "others' hooks": json.dumps({"hooks": {"Stop": [{"hooks": [{"command": "a"}]}]}}, indent=4),
}


@pytest.fixture
def settings_file():
    return claude_home() / "settings.json"


@pytest.fixture
def home_with_quote(home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "it's $(a) state"))


@pytest.fixture
def running(project, child, home_with_quote):
    project.register(pid=child.pid, name="orders")
    project.transcript([prompt("Go", promptSource="typed"), call("1")])
    assert omcd("hook", "install").code == 0
    return child


def start_hook(process, event="PreToolUse", session=A, **fields):
    [group] = read(claude_home() / "settings.json")["hooks"][event]
    variables = {
        "PATH": os.defpath,
        "HOME": os.environ["HOME"],
        "CLAUDE_PID": str(process.pid),
        "CLAUDE_CODE_SESSION_ID": session,
    }
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    hook = subprocess.Popen(["sh", "-c", group["hooks"][0]["command"]], env=variables, **pipes)
    given = fields | {
        "hook_event_name": event,
        "tool_input": {"agent_id": "x", "content": "y" * 300_000},
    }
    with hook.stdin:
        hook.stdin.write(json.dumps(given).encode())
    return hook


def answer(hook):
    """Whether the session may go on."""
    with hook, ExitStack() as stack:
        stack.callback(hook.kill)  # Or one that holds on would hang the test.
        code, out, err = hook.wait(PATIENCE_SECONDS), hook.stdout.read(), hook.stderr.read()
    assert (code, err) == (0, b"")
    return json.loads(out)["continue"] if out else True


def held(process, **fields):
    hook = start_hook(process, **fields)

    def is_sleeping():
        assert hook.poll() is None
        with suppress(psutil.Error):
            return any(each.name() == "sleep" for each in psutil.Process(hook.pid).children())

    eventually(is_sleeping, "the hook to hold")
    return hook


@pytest.mark.parametrize("name", FILES)
def test_install_and_uninstall_keep_every_other_byte(settings_file, name):
    write(settings_file, FILES[name]).chmod(0o640)
    printed = omcd("hook", "install", "--print").out
    assert settings_file.read_bytes() == FILES[name].encode()
    for _ in range(2):
        assert omcd("hook", "install").code == 0
        assert read(settings_file) == json.loads(printed)
    assert settings_file.read_text().count("brake.sh Stop") == 1
    assert omcd("hook", "uninstall").code == 0
    assert (settings_file.read_bytes(), settings_file.stat().st_mode & 0o777) == (
        FILES[name].encode(),
        0o640,
    )


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": 1}}', b"\xff\xfe{\0"]
)
def test_a_file_that_cannot_be_understood_is_left(settings_file, text):
    before = write(settings_file, text).read_bytes()
    assert "left as it is" in omcd("hook", "install").refusal
    assert settings_file.read_bytes() == before


def test_a_link_stays_a_link(home, settings_file):
    claude_home().mkdir()
    settings_file.symlink_to(write(home / "dotfiles" / "claude.json", "{}"))
    omcd("hook", "install")
    assert (settings_file.is_symlink(), "hooks" in read(home / "dotfiles" / "claude.json")) == (
        True,
        True,
    )


def test_doctor_and_pause_say_what_the_hook_lacks(project, settings_file, monkeypatch):
    def verdict():
        checks = omcd("doctor", "--json").records
        return next((check["result"] for check in checks if check["name"] == "brake"), None)

    project.register()
    assert ("omcd hook install" in omcd("pause", A).refusal, verdict()) == (True, None)
    assert "press Esc" in omcd("stop", A).refusal
    monkeypatch.setenv("OMCD_PAUSE_ON", "session")
    assert verdict() == "fail"
    omcd("hook", "install")
    assert verdict() == "ok"
    shutil.rmtree(data_folder() / "brake")
    assert verdict() == "warn"
    write(settings_file, read(settings_file) | {"disableAllHooks": True})
    assert ("disableAllHooks" in omcd("pause", A).refusal, verdict()) == (True, "fail")


RELEASES = {
    "unpause": lambda: omcd("unpause", "orders"),
    "unpause --all": lambda: omcd("unpause", "--all"),
    "undo": lambda: omcd("undo", audit_log()[-1]["action_id"]),
    "unpause with no journal": lambda: (
        write(data_folder() / "omcd.db", "x" * 999),
        omcd("unpause", "--all"),
    ),
    "hook uninstall": lambda: omcd("hook", "uninstall"),
    "its files deleted": lambda: shutil.rmtree(data_folder()),
    "its switch removed": lambda: os.unlink(data_folder() / "brake" / "omcd"),
}


@pytest.mark.parametrize("way", RELEASES)
def test_a_pause_holds_until_it_is_released(running, way):
    assert answer(start_hook(running))
    assert omcd("pause", "orders").out.startswith("asked the brake to hold orders")
    assert "has been paused" not in omcd("status").out
    assert "has not held it yet" in " ".join(omcd("status").out.split())
    hook = held(running)
    assert "has been paused" in omcd("status").out
    assert "$ omcd unpause aaaaaaaa" in omcd("status").out
    RELEASES[way]()
    assert answer(hook)


def test_a_hook_whose_script_is_gone_does_nothing(running):
    omcd("pause", "--all")
    (data_folder() / "brake" / "brake.sh").unlink()
    assert answer(start_hook(running))


def test_a_marker_holds_no_other_process(running):
    omcd("pause", A)
    hook = held(running)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as later:
        assert answer(start_hook(later, session=B))
        folder = data_folder() / "brake"
        shutil.copy(folder / f"{running.pid}.marker", folder / f"{later.pid}.marker")
        assert answer(start_hook(later, session=B))
    running.kill()
    assert answer(hook)


@pytest.mark.parametrize("event", ["PostToolBatch", "Stop"])
def test_a_thread_that_goes_on_through_a_pause_is_halted(running, event):
    omcd("pause", A)
    threads = [{}, {"agent_id": "a1"}, {}, {"agent_id": "a1"}]
    assert [answer(start_hook(running, event, **each)) for each in threads] == [
        True,
        True,
        False,
        False,
    ]


def test_a_pause_that_outlasts_the_limit_ends_in_a_halt(running, monkeypatch):
    monkeypatch.setenv("OMCD_PAUSE_TIME_LIMIT", "1s")
    omcd("hook", "install")
    omcd("pause", A)
    assert not answer(start_hook(running))


def test_the_daemons_own_pause_ends_in_a_halt_once_it_is_killed(
    running, project, endpoint, start_daemon
):
    project.transcript([costing(30), call("1")])
    daemon = start_daemon(
        pause_on="spend_rate", unattended_pause_limit="1s", notify_urls=endpoint.url
    )
    assert daemon.wait_for("session.paused")["command"] == "omcd unpause aaaaaaaa"
    hook = held(running)
    eventually(lambda: "has been paused" in str(endpoint.received), "the message")
    daemon.process.kill()
    daemon.process.wait()
    assert not answer(hook)


def test_a_pause_that_cannot_be_made_needs_a_person(project, monkeypatch):
    monkeypatch.setenv("OMCD_PAUSE_ON", "spend_rate")
    project.register()
    project.transcript([costing(30)])
    [failed] = [event for event in sweep() if event["event"] == "action.failed"]
    assert "hook is not installed" in failed["message"]


def test_stop_halts_everything_until_a_person_prompts(running, project):
    omcd("pause", A)
    hook = held(running)
    assert "will end at its next step" in omcd("stop", A).out
    assert not answer(hook)
    written_late = prompt("Before the stop", promptSource="typed", timestamp=stamp(1))
    project.transcript(
        [written_late, prompt("<task-notification>", promptSource="system")], append=True
    )
    assert not answer(start_hook(running, "Stop"))
    project.transcript([prompt("Try again", promptSource="typed")], append=True)
    assert (answer(start_hook(running)), list(data_folder().glob("brake/*.marker"))) == (True, [])


@pytest.mark.parametrize("command", ["pause", "unpause"])
def test_sigkill_at_any_step_leaves_the_log_true(running, home, command):
    if command == "unpause":
        omcd("pause", A)
    for _ in crashes(home, command, A):
        sweep()
        logged = kinds(audit_log())
        is_on = "session.paused" in omcd("status", "--json").out
        assert logged.count("session.paused requested") - logged.count("action.undone") == is_on


def test_a_pause_follows_its_session_to_a_new_process(running, project):
    omcd("pause", A)
    running.kill()
    running.wait()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as restarted:
        project.register(pid=restarted.pid, name="orders")
        hook = held(restarted)
        assert omcd("unpause", "orders").code == 0
        assert answer(hook)


@pytest.mark.parametrize("is_held", [True, False])
def test_calls_after_a_pause_that_the_hook_never_saw_are_a_failure(running, project, is_held):
    omcd("pause", A)
    hook = held(running) if is_held else None
    with freeze_time(ago(-5)):
        if not is_held:
            project.transcript([result("1"), call("2"), result("2"), call("3")], 2, append=True)
        rows = [row for row in omcd("status", "--json").records if row["section"] == "attention"]
    assert kinds(rows) == ["session.paused requested" if is_held else "brake.failed not_holding"]
    omcd("unpause", A)
    assert hook is None or answer(hook)


def test_the_brake_holds_where_ps_pads_its_columns(project, child, home, monkeypatch):
    script = (scripts.SCRIPTS / "brake.sh").read_text().replace("[ -d /proc/self ]", "false")
    ps = write(home / "mac" / "ps", "#!/bin/sh\necho 'Sat Dec  6 09:00:00 2026    '\n")
    ps.chmod(0o755)
    write(home / "mac" / "brake.sh", script.replace(" ps -o", f" {ps} -o"))
    write(home / "mac" / "quota.sh", "")
    monkeypatch.setattr(scripts, "SCRIPTS", home / "mac")
    project.register(pid=child.pid)
    omcd("hook", "install")
    omcd("pause", A)
    (data_folder() / "brake" / f"{A}.session").unlink()
    hook = held(child)
    omcd("unpause", A)
    assert answer(hook)


@pytest.fixture
def bsd_sed(home):
    """Variables under which `sed` refuses bytes that are not UTF-8, as macOS's does."""
    script = f"""#!{sys.executable}
import os, subprocess, sys
text = sys.stdin.buffer.read()
if os.environ.get("LC_ALL") != "C":
    text.decode()
sys.exit(subprocess.run([{shutil.which("sed")!r}, *sys.argv[1:]], input=text).returncode)
"""
    write(home / "bsd" / "sed", script).chmod(0o755)
    return {"PATH": f"{home}/bsd:{os.defpath}", "HOME": str(home), "LC_ALL": "C.UTF-8"}


def test_agents_are_told_apart_when_the_input_is_cut_within_a_character(running, bsd_sed):
    def may_go_on(agent):
        [group] = read(claude_home() / "settings.json")["hooks"]["Stop"]
        given = f'{{"agent_id":"{agent}","last_assistant_message":"'.ljust(4095) + 'é"}'
        variables = bsd_sed | {"CLAUDE_PID": str(running.pid), "CLAUDE_CODE_SESSION_ID": A}
        hook = ["sh", "-c", group["hooks"][0]["command"]]
        return not subprocess.check_output(hook, input=given.encode(), env=variables)

    omcd("pause", A)
    assert [may_go_on(agent) for agent in ("a1", "a2", "a1")] == [True, True, False]


def test_the_quota_is_read_beside_half_a_character(project, settings_file, bsd_sed):
    project.register()
    omcd("hook", "install", "--quota")
    week = {"used_percentage": 86, "resets_at": int(ago(-600).timestamp())}
    given = json.dumps({"session_id": A, "cwd": "?", "rate_limits": {"seven_day": week}})
    status_line = ["sh", "-c", read(settings_file)["statusLine"]["command"]]
    subprocess.run(status_line, input=given.encode().replace(b"?", b"\xc3"), env=bsd_sed)
    assert kinds(sweep()) == ["quota.low seven_day"]


def test_the_entry_names_no_home_folder(home, settings_file):
    omcd("hook", "install")
    assert str(home) not in settings_file.read_text()


def test_a_file_with_another_name_is_refused(home, settings_file):
    os.link(write(settings_file, "{}"), home / "dotfile.json")
    assert "hard link" in omcd("hook", "install").refusal
    assert settings_file.read_text() == "{}"


def test_the_last_releases_hook_and_pause_go_on_holding(project, child, settings_file):
    restore("4", project, child.pid)
    # Its link led into the package.
    (data_folder() / "brake" / "omcd").symlink_to(REPOSITORY / "src/omcd/sweep/brake.sh")
    marker = data_folder() / "brake" / f"{child.pid}.marker"
    kind, action, session, _, *rest = marker.read_text().splitlines()
    script = REPOSITORY / "src/omcd/brake/brake.sh"
    start = subprocess.check_output(["sh", script, "start", str(child.pid)], text=True).strip()
    write(marker, "\n".join([kind, action, session, start, *rest, ""]))
    project.register(session, child.pid)
    before = held(child, session=session)
    sweep()
    after = held(child, session=session)
    assert "session.paused" in omcd("status", "--json").out
    assert before.poll() is None
    assert omcd("unpause", "--all").code == 0
    assert answer(before)
    assert answer(after)
    assert omcd("hook", "uninstall").code == 0
    assert "brake" not in settings_file.read_text()


@pytest.mark.parametrize("line", [None, "cat", "cut -c1-9; echo 'a  b' # mine", "cat; exit 3"])
def test_a_wrapped_status_line_shows_what_it_did_and_is_put_back(project, settings_file, line):
    def shown():
        command = read(settings_file).get("statusLine", {}).get("command", "true")
        done = subprocess.run(["sh", "-c", command], input=given, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    project.register()
    week = {"used_percentage": 86, "resets_at": int(ago(-600).timestamp())}
    given = json.dumps({"session_id": A, "cwd": "$(x) \\", "rate_limits": {"seven_day": week}})
    given += "\n"
    own = {"statusLine": {"type": "command", "command": line, "padding": 0}} if line else {}
    text, before = write(settings_file, json.dumps(own, indent=1)).read_text(), shown()
    for _ in range(2):
        assert omcd("hook", "install", "--quota").code == 0
        assert shown() == before
    assert kinds(sweep()) == ["quota.low seven_day"]
    shutil.rmtree(data_folder())
    assert shown() == before
    omcd("hook", "uninstall")
    assert settings_file.read_text() == text


@pytest.mark.parametrize("form", FORMS)
def test_pause_refuses_with_the_cause_wherever_the_hook_would_not_run(project, child, form):
    omcd("hook", "install")
    project.register(pid=child.pid, cwd=str(lay_out(project, form)))
    outcome, cause = omcd("pause", A), FORMS[form][2]
    assert cause in outcome.refusal if cause else outcome.code == 0


@pytest.mark.parametrize(("form", "code"), [("unknown word", 0), ("zero days", 2)])
def test_a_newer_claude_code_may_know_more_words(project, child, form, code):
    omcd("hook", "install")
    project.register(pid=child.pid, cwd=str(lay_out(project, form)), version="3.0.0")
    assert omcd("pause", A).code == code


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((9, 93), (1, 2), 2),  # The plan is reset early.
        ((1, 85), (240, 30), 85),  # An idle session repeats a low figure.
        ((1, 2), (240, 93), 2),
        ((9, 85), (None, 30), 85),  # A session with no reply yet, as after /clear.
    ],
)
def test_the_quota_is_that_of_the_session_that_had_a_reply_last(project, first, second, expected):
    for session, (minutes, percent) in {A: first, B: second}.items():
        project.transcript([reply("Done.") if minutes else prompt("Go")], minutes or 0, session)
        window = {"used_percentage": percent, "resets_at": ago(-999).timestamp()}
        figures = {"session_id": session, "rate_limits": {"seven_day": window}}
        write(project.state / "hud-stdin-cache.json", figures)
        sweep()
    rows = omcd("status", "--json").records
    assert [row["used_percent"] for row in rows if row["section"] == "quota"] == [expected]
