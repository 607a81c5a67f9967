"""Bytes that go bad inside a database, whose pages stay sound."""

import pytest

from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.records import costing, prompt
from tests.support.world import A, data_folder


def rot(name, word, bad):
    path = data_folder() / name
    whole = path.read_bytes()
    assert word in whole
    path.write_bytes(whole.replace(word, word[: -len(bad)] + bad))


def failed_checks():
    return [each["name"] for each in omcd("doctor", "--json").records if each["result"] == "fail"]


@pytest.mark.parametrize(
    ("word", "bad"),
    [
        (b"claude-opus-5", b"\xff"),
        (b'"claude-opus-5"', b"x"),
        (b"hour_cache_write", b"\xff"),
        (b"CREATE TABLE replies (", b"\xff"),
    ],
)
def test_the_very_next_report_is_right(project, word, bad):
    project.register()
    project.transcript([prompt("Go"), costing(3)], 60)
    omcd("report")
    rot("usage.db", word, bad)
    assert [row["cost_usd"] for row in omcd("status", "--json").records if "phase" in row] == [3]
    assert omcd("report", "--json").records[-1]["cost_usd"] == 3
    assert (kinds(audit_log()), failed_checks()) == (["store.damaged"], [])


def test_a_damaged_session_id_is_found_though_no_search_would_meet_it(project):
    project.transcript([prompt("Go"), costing(3)], 60)
    omcd("report")
    rot("usage.db", f'"{A}'.encode(), b"\xff")
    assert omcd("report", "--json").records[0]["cost_usd"] == 3


@pytest.mark.parametrize(
    ("word", "bad"),
    [(b"wait on each other", b"\xff"), (b'"subject', b"x"), (b'"opened_at": "2', b"x")],
)
def test_a_sweep_sets_the_database_aside_and_goes_on(project, word, bad):
    project.deadlock()
    sweep(project)
    rot("omcd.db", word, bad)
    assert omcd("status", "--json", project).records[-1]["failures"]
    assert kinds(sweep(project)) == ["store.damaged", "deadlock.detected cycle"]


def test_doctor_finds_it_before_anything_reads_that_row(project):
    project.agent("ghost", 99)
    project.transcript([prompt("Go"), costing(3)], 99)
    omcd("report")
    sweep(project)
    assert failed_checks() == []
    rot("usage.db", b"claude-opus-5", b"\xff")
    rot("omcd.db", b"Closed by omcd", b"\xff")
    assert failed_checks() == ["journal", "usage"]
