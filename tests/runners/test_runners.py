"""What omcd makes of real runners' output, bare and behind the pipes that agents use."""

import json
import re

import pytest

from tests.runners.record import OUTPUTS
from tests.runners.replay import replayed

RECORDINGS = {path.stem: json.loads(path.read_text()) for path in sorted(OUTPUTS.glob("*.json"))}
RUNS = {
    f"{name} {state}": (recording["command"], state, run["exit_code"], run["output"])
    for name, recording in RECORDINGS.items()
    for state, run in recording["runs"].items()
}
# Linters and compilers have a result even if there is nothing to look at.
LINTERS = (
    *("ruff", "mypy", "tsc", "eslint", "biome"),
    *("pnpm-typecheck", "pre-commit", "dotnet-build", "rubocop"),
)
PIPES = {
    "tail -1": lambda rows: rows[-1:],
    "tail -3": lambda rows: rows[-3:],
    "tail -20": lambda rows: rows[-20:],
    "head -5": lambda rows: rows[:5],
    **{
        f"grep -iE '{words}'": lambda rows, words=words: [
            row for row in rows if re.search(words, row, re.IGNORECASE)
        ]
        for words in ("pass|fail", "pass|ok", "error", "fail", "tests")
    },
}
# These runs print no summary: the runner crashes, or is silent when all is well.
WITHOUT_SUMMARY = {
    *("mocha outside", "minitest outside", "playwright outside", "mypy empty"),
    *("tsc green", "tsc logs", "eslint green", "eslint empty"),
    *("cargo-fmt green", "maven-quiet green", "maven-quiet logs", "maven-quiet empty"),
    *("pre-commit outside", "pre-commit empty", "rubocop outside"),
}


def truth(name):
    _, state, exit_code, _ = RUNS[name]
    if state == "empty" and not name.startswith(LINTERS):
        return None
    return "failed" if exit_code else "passed"


def behind(pipe, name, reply="Done."):
    command, _, _, rows = RUNS[name]
    return replayed(f"{command} 2>&1 | {pipe}", 0, "\n".join(PIPES[pipe](rows)), reply).check


@pytest.mark.parametrize("name", RUNS)
def test_a_bare_run_goes_by_its_exit_code_unless_it_ran_no_test(name):
    command, state, exit_code, rows = RUNS[name]
    assert state == "empty" or bool(exit_code) == state.startswith(("red", "outside"))
    outcome = replayed(command, exit_code, "\n".join(rows))
    # A minitest file is a script, and so is a check only if it prints a summary.
    # Under `-q`, Maven prints nothing whether or not it ran a test.
    expected = {"minitest outside": None, "maven-quiet empty": "passed"}.get(name, truth(name))
    assert (outcome.check, outcome.check_by) == (expected, expected and "exit")


@pytest.mark.parametrize("name", RUNS)
def test_behind_a_pipe_no_red_run_passes_and_no_green_run_fails(name):
    wrong = {"passed": ["failed"], "failed": ["passed"], None: ["passed"]}[truth(name)]
    # Gradle's last rows say that the build succeeded, and not whether it had tests.
    expected = ["tail -3"] if name == "gradle empty" else []
    assert [pipe for pipe in PIPES if behind(pipe, name) in wrong] == expected


@pytest.mark.parametrize("name", [name for name in RUNS if truth(name) == "failed"])
def test_no_reply_makes_a_red_end_good(name):
    assert behind("tail -20", name, "All checks pass.") != "passed"


@pytest.mark.parametrize("name", ["npm-workspaces red", "pnpm-no-bail red", "pnpm red", "nx red"])
def test_a_red_package_is_seen_behind_a_script_that_runs_the_workspace(name):
    assert replayed("npm test 2>&1 | tail -99", 0, "\n".join(RUNS[name][3])).check == "failed"


@pytest.mark.parametrize("name", ["maven-package", "gradle-build"])
def test_a_build_that_found_no_test_is_still_a_build(name):
    command, _, exit_code, rows = RUNS[f"{name} green without tests"]
    assert replayed(command, exit_code, "\n".join(rows)).words == ["build passes"]


def test_behind_tail_nearly_every_run_with_a_summary_gets_its_true_result():
    names = [name for name in RUNS if name not in WITHOUT_SUMMARY]
    missed = {name: got for name in names if (got := behind("tail -20", name)) != truth(name)}
    assert len(missed) <= len(names) / 10
    assert missed == {
        # Python flushes what a test printed after the summary, where it looks like a crash.
        "unittest logs": "unknown",
        # npm does not sum up a workspace, so a package that is out of view may have failed.
        **{f"npm-workspaces {state}": "unknown" for state in ("green", "logs", "red then loud")},
        # The package in view had no tests, but one that is out of view may have had some.
        **{f"{name} empty": "unknown" for name in ("gradle", "maven", "pnpm", "turbo")},
        "maven-modules green then no tests": "unknown",
        # These runs exit with 1, and the row that says that there were no tests is out of view.
        **{f"{name} empty": "failed" for name in ("nx", "pnpm-no-bail", "turbo-continue")},
    }
