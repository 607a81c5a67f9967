import os
import pickle
import re
import tomllib
from datetime import time, timedelta

import pytest

from omcd.config.loading import load_settings
from omcd.config.settings import ReflectSettings, Settings
from omcd.config.value_types import parse_duration
from tests.support.commands import eventually, omcd, omcd_process
from tests.support.world import REPOSITORY, write, write_settings

SHIPPED = REPOSITORY / "config" / "omcd.toml"


def test_the_shipped_file_has_every_setting_with_its_default_and_a_comment():
    table = tomllib.loads(SHIPPED.read_text())
    assert table.keys() == set(Settings.model_fields)
    assert table["reflect"].keys() == set(ReflectSettings.model_fields)
    assert Settings.model_validate(table) == Settings()
    lines = SHIPPED.read_text().splitlines()
    assert all(lines[n - 1].startswith("#") for n, line in enumerate(lines) if " = " in line)


def test_the_manual_and_the_shipped_file_put_the_same_settings_first():
    common = tomllib.loads(SHIPPED.read_text().partition("# ===== Advanced")[0])
    page = (REPOSITORY / "docs" / "settings.md").read_text().partition("## Advanced")[0]
    assert re.findall(r"(?m)^\| `(\w+)`", page) == list(common)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("5m", 300),
        ("1h", 3600),
        ("90s", 90),
        ("100ms", 0.1),
        ("1h 30m", 5400),
        (" 1.5 Hours", 5400),
    ],
)
def test_durations_are_written_as_people_write_them(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('agent_stale_treshold = "5m"', "did you mean agent_stale_threshold"),
        ("[reflect]\nnope = 1", "reflect.nope"),
        ("reflect = 1", "reflect: must be a table"),
        ("grace = 60", "grace: must be a duration with a unit"),
        ("grace = 5m", "at grace"),
        ('grace = "-1m"', "grace"),
        ('grace = "99999999999d"', "grace"),
        ('sweep_interval = "0s"', "sweep_interval"),
        ('deadlock_check_threshold = "many"', "deadlock_check_threshold"),
        ("deadlock_check_threshold = true", "deadlock_check_threshold"),
        ("deadlock_check_threshold = 0", "deadlock_check_threshold"),
        ('projects = "~/api"', "projects: must be a list"),
        ('exclude = ["a\\u0000"]', "exclude"),
        ('agent_stale_threshold = "10m"', "shorter than agent_terminate_threshold"),
        ('[reflect]\nat = "25:00"', "reflect.at"),
        ('[[reflect.requests]]\nname = "screen shots"\nasks = ["a"]\nrule = "A."', "only letters"),
        ('grace = "1m"\nGRACE = "2m"', "grace: is given twice"),
        ("format = 2", "format"),
        ("discover = 2", "discover: must be a valid boolean"),
        ("loop_threshold = 1.5", "loop_threshold: must be a valid integer"),
        ("daily_budget = nan", "daily_budget: must be a finite number"),
        ('debris_age = "soon"', "debris_age: must be a duration"),
        ('tell_on = ["api_eror"]', "tell_on: must be 'api_error', 'rate_limit'"),
        ('heartbeat_url = "example.com"', "must begin with http"),
        ('prices = [{ model = "m", input = 1 }]', "prices.output: Field required"),
        ('prices = [{ model = "m", input = 1, output = 1, cache_read = -1 }]', "prices.cache_read"),
        ('[[reflect.requests]]\nname = "a"\nasks = ["("]\nrule = "A."', "regular expression"),
        ('grace = "1m"'.encode("utf-16"), "save it as UTF-8"),
        ("# café".encode("latin-1"), "UTF-8"),
        ("a = " + "[" * 5000, "nested"),
    ],
)
def test_a_bad_file_exits_2_with_one_line_that_names_the_cause(content, named):
    write_settings(content)
    assert named in omcd("sweep").refusal


def test_a_refusal_never_quotes_a_value():
    write_settings('notify_urls = "json://host/hunter2"')
    assert "hunter2" not in omcd("sweep").refusal


def test_a_file_as_people_save_it():
    write_settings(
        '\ufeff# žluť\r\nGRACE = "2m"\r\nloop_threshold = "4"\r\n[reflect]\r\nat = "4:30"'
    )
    settings = load_settings()
    assert (settings.grace.seconds, settings.loop_threshold, settings.reflect.at) == (
        120,
        4,
        time(4, 30),
    )


def test_variables_override_the_file(monkeypatch):
    write_settings('grace = "2m"\n[reflect]\nmodel = "opus"')
    monkeypatch.setenv("OMCD_GRACE", "3m")
    monkeypatch.setenv("OMCD_REFLECT_MIN_MESSAGES", "9")
    monkeypatch.setenv("OMCD_PROJECTS", '["/a", "/b"]')
    monkeypatch.setenv("OMCD_BIN", "someone else's")
    settings = load_settings()
    assert (settings.grace.seconds, settings.projects) == (180, ("/a", "/b"))
    assert (settings.reflect.min_messages, settings.reflect.model) == (9, "opus")


@pytest.mark.parametrize("name", ["OMCD_GRACE", "OMCD_GRASE"])
def test_a_bad_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "soon")
    assert name in omcd("sweep").refusal


@pytest.mark.parametrize("name", ["codex_server_time_limit", "full_sweep_interval"])
def test_a_setting_that_was_dropped_is_ignored_in_the_file_and_as_a_variable(monkeypatch, name):
    expected = load_settings()
    write_settings(f'{name.upper()} = "3s"')
    monkeypatch.setenv(f"OMCD_{name.upper()}", "3s")
    assert load_settings() == expected


def test_paths_start_from_the_file(home):
    path = write(home / "etc" / "omcd.toml", 'projects = ["../api", "~/web"]')
    assert load_settings(path).projects == (f"{home}/api", f"{home}/web")


@pytest.mark.parametrize(
    "arguments", [("--config", "no.toml", "sweep"), ("sweep", "--config", "no.toml")]
)
def test_a_named_file_must_exist(arguments):
    assert "no.toml" in omcd(*arguments).refusal


@pytest.mark.parametrize(
    ("word", "is_on"), [("yes", True), ("ON", True), ("1", True), ("Off", False), ("n", False)]
)
def test_a_switch_is_written_as_people_write_it(monkeypatch, word, is_on):
    monkeypatch.setenv("OMCD_STOP_LOOPS", word)
    assert load_settings().stop_loops is is_on


def test_urls_reach_no_traceback_and_no_child_that_does_not_send():
    settings = Settings.model_validate(
        {"notify_urls": ["json://hunter2"], "heartbeat_url": "http://hunter2"}
    )
    assert "hunter2" not in f"{settings!r} {pickle.dumps(settings.public)}"


def test_what_debris_age_once_governed_follows_it_unless_it_is_set():
    settings = Settings.model_validate({"debris_age": "2h", "reprieve_time": "3h"})
    assert (settings.session_memory.seconds, settings.reprieve_time.seconds) == (7200, 10800)


@pytest.mark.parametrize("written", ["4.0", '"4e0"', '" 4 "', '"+4"'])
def test_a_whole_number_may_be_written_as_any_number(written):
    write_settings(f"loop_threshold = {written}")
    assert load_settings().loop_threshold == 4


@pytest.mark.parametrize("written", ['""', "false"])
def test_the_summary_can_be_switched_off_in_words(written):
    write_settings(f"report_at = {written}")
    assert load_settings().report_at is None


def test_a_path_need_not_be_utf_8(monkeypatch):
    monkeypatch.setenv("OMCD_EXCLUDE", "/caf\udce9")
    assert load_settings().exclude == ("/caf\udce9",)


def libraries_loaded_by(*arguments):
    done = omcd_process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.code == 0
    return {line.rpartition("|")[2].strip() for line in done.err.splitlines()}


def test_what_is_asked_often_does_not_load_pydantic(start_daemon):
    start_daemon()
    assert "pydantic" in libraries_loaded_by("status")
    assert "pydantic" not in libraries_loaded_by("--version")
    eventually(lambda: "pydantic" not in libraries_loaded_by("status", "--short"))


def test_a_request_with_the_heading_of_earlier_releases_still_opens():
    write_settings(
        '[[reflect.requests]]\nname = "qa"\nasks = ["qa"]\nrule = "Ask QA."\nheading = "x"'
    )
    assert [each.name for each in load_settings().reflect.requests] == ["qa"]
