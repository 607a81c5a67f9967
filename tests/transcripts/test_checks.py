"""From a shell command and its output to what came of its check or its commit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omcd.programs import source_of
from omcd.rules.outcome import outcome_of
from omcd.transcripts.catch_up import Unread, read_new
from omcd.transcripts.check_endings import CommandOutput, was_refused
from omcd.transcripts.checks import purpose_of
from tests.rules.test_endings import DONE, GO, live
from tests.runners.replay import replayed
from tests.runners.test_runners import RUNS
from tests.support.records import call, effect, failure, prompt, reply, result, success
from tests.support.world import thread_in


def judged(line, code=0, output=""):
    return replayed(line, code, output).check


def printed(name):
    """What a real runner printed, as in `printed("vitest red")`."""
    return "\n".join(RUNS[name][3])


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("cd api && CI=1 timeout 60 uv run --frozen python3.12 -m pytest -q", "tests"),
        (".venv/bin/pytest", "tests"),
        ("npm run test:unit", "tests"),
        ("node --test", "tests"),
        ("./gradlew clean test", "tests"),
        ("python manage.py test", "tests"),
        ("pytest -k add --deselect install", "tests"),
        ("pnpm --filter shop exec vitest run", "tests"),
        ("yarn workspace shop test", "tests"),
        ("npx turbo run build test", "tests"),
        ("./gradlew :app:testDebug", "tests"),
        ("mise exec -- go test ./...", "tests"),
        ("ls | sort | head\npytest -q > log", "tests"),
        ("docker compose run app pytest", "tests"),
        ("bash -c 'cd api; cargo test'", "tests"),
        ("for p in a b; do go test ./$p; done", "tests"),
        ("out=$(go test ./...); echo $out", "tests"),
        ("make lint && make test", "tests"),
        ("NAME='a b c d e' go \\\n  test", "tests"),
        ("npx tsc --noEmit", "lint"),
        ("golangci-lint run", "lint"),
        ("ruff format --check .", "lint"),
        ("make -j 4", "build"),
        ("cargo build --release", "build"),
        ("ruff format .", None),
        ("git commit -m 'make test pass'", None),
        ("test -f out && grep -r lint .", None),
        ("echo 'a; pytest'", None),
        ("cat > notes <<EOF\npytest\nmake test\nEOF", None),
        ("# pytest\nls", None),
        ("rm -rf build; mkdir test", None),
        ("pip install pytest", None),
        ("npm install -D jest", None),
        ("pytest --version", None),
        ("npm run test:watch", None),
        ("python tests/make_data.py", None),
        ("/tmp/shop-test enable", None),
        ("make clean", None),
        ("make clean-test", None),
        ("npm run test:db:down", None),
        ("docker compose stop test-db", None),
        ("timeout 5 grep -r pytest .", None),
        ("cargo test --no-run", None),
        ("go test -c", None),
        ("npx vitest list", None),
        ("bash scripts/run_tests.sh", None),
    ],
)
def test_what_is_a_check(line, kind):
    assert replayed(line, 0, "").kind == kind


@pytest.mark.parametrize(
    ("line", "code", "run", "expected"),
    [
        ("npm run gate", 1, "vitest red", ["tests fail"]),
        ("npm run check", 0, "vitest green", ["tests pass"]),
        ("npm run gate", 1, "eslint red", ["lint fails"]),
        ("script/ci", 0, "rspec green", ["tests pass"]),
        ("bash all.sh", 0, "pytest red", ["tests fail"]),
        ("git commit -am x", 0, "jest green", ["tests pass"]),
        ("git commit -am x", 1, "jest red", ["tests fail", "commit refused"]),
        ("git push", 1, "jest green", ["tests pass", "commit refused"]),
        ("cat ci.log", 0, "pytest red", []),
        ("gh run view 7 --log | tail", 0, "go red", []),
    ],
)
def test_another_target_a_script_or_a_hook_is_a_check_by_its_summary(line, code, run, expected):
    assert replayed(line, code, printed(run)).words == expected


@pytest.mark.parametrize("prefix", ["shop:test: ", "apps/shop test: ", "[test] ", "app-1  | "])
@pytest.mark.parametrize(("run", "expected"), [("jest logs", "passed"), ("jest red", "failed")])
def test_a_task_runner_may_put_a_name_before_each_row(prefix, run, expected):
    output = "\n".join(prefix + row for row in printed(run).splitlines())
    assert judged("pnpm test | tail -99", 0, output) == expected


@pytest.mark.parametrize(
    ("line", "output", "words", "expected"),
    [
        ("tsc | tail", "", "Types are clean.", ("passed", "reply")),
        ("tsc | head -20", "", "Types are clean.", ("passed", "reply")),
        ("tsc | tail", "", "Done.", ("unknown", None)),
        ("tsc | tail", "", "The tests pass.", ("unknown", None)),
        ("tsc | grep cart", "", "Types are clean.", ("unknown", None)),
        ("tsc | head -1", "> tsc", "Types are clean.", ("unknown", None)),
        ("tsc; echo exit=$?", "exit=2", "Types are clean.", ("unknown", None)),
        ("tsc | tail", "RangeError: too deep", "Types are clean.", ("unknown", None)),
        ("go test ./... | grep ok", printed("go green"), "Tests pass.", ("unknown", None)),
        ("tsc | tail", printed("tsc red"), "Types are clean.", ("failed", "summary")),
    ],
)
def test_the_agents_word_counts_only_for_a_quiet_end(line, output, words, expected):
    outcome = replayed(line, 0, output, words)
    assert (outcome.check, outcome.check_by) == expected


def ran(command, run=None, code=None):
    """A call that printed what a real runner did. Behind a pipe it exits with 0."""
    output = printed(run) if run else ""
    if code is None:
        code = RUNS[run][2] if run and "|" not in command else 0
    if code:
        return failure(f"Exit code {code}\n{output}", command=command)
    return [call(command, command=command), result(command, output)]


def read(tool, run, **arguments):
    return [call("r", tool, **arguments), result("r", printed(run))]


EDIT = success("Edit", file_path="/p/cart.py")
RED, GREEN = ran("pytest", "pytest red"), ran("pytest", "pytest green")
ONE_RED, ONE_GREEN = (ran("pytest t/a.py::x", f"pytest {each}") for each in ("red", "green"))
RED_LINT = ran("ruff check", "ruff red")
LAUNCH = effect("Bash", {"backgroundTaskId": "b1"}, command="go test ./... 2>&1 | tail -40")
ENDED = prompt("<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>")
STORIES = {
    "one green test is not the suite": ([RED, ONE_GREEN], "tests fail"),
    "unless code was edited": ([RED, EDIT, ONE_GREEN], "tests pass"),
    "as by sed": ([RED, ran("sed -i s/a/b/ cart.py"), ONE_GREEN], "tests pass"),
    "and edited again": ([RED, EDIT, ONE_GREEN, EDIT], "tests stale"),
    "sed on prose is no edit": ([GREEN, ran("sed -i s/a/b/ a.md")], "tests pass"),
    "sed before the tests": ([ran("sed -i s/a/b/ a.py && pytest", "pytest green")], "tests pass"),
    "the suite covers one test": ([ONE_RED, GREEN], "tests pass"),
    "so does its folder": ([ONE_RED, ran("pytest ./t/", "pytest green")], "tests pass"),
    "another folder does not": ([ONE_RED, ran("pytest u", "pytest green")], "tests fail"),
    "nor a filter": ([RED, ran("pytest -k x", "pytest green")], "tests fail"),
    "nor another project": ([RED, ran("cd web && pytest", "pytest green")], "tests fail"),
    "nor another runner": ([RED, ran("npx jest", "jest green")], "tests fail"),
    "nor an unclear run": ([RED, ran("pytest | grep x")], "tests fail"),
    "the same command in other words": (
        [RED, ran("CI=1 uv run pytest -q --tb short > log 2>&1 | tail -99", "pytest green")],
        "tests pass",
    ),
    "the wrong folder": (
        [ran("pytest", "pytest outside"), ran("cd api && pytest t", "pytest green")],
        "tests pass",
    ),
    "zero tests mend nothing": ([RED, EDIT, ran("pytest -k z", "pytest empty")], "tests fail"),
    "a lint does not hide tests": ([GREEN, ran("ruff check", "ruff green")], "tests pass"),
    "green tests do not hide a lint": ([RED_LINT, GREEN], "lint fails"),
    "a red lint and an edit": ([RED_LINT, EDIT], "lint stale"),
    "and then tests": ([RED_LINT, EDIT, GREEN], "tests pass"),
    "a formatter after a red lint": ([RED_LINT, ran("npx prettier --write .")], "lint stale"),
    "or after a pass": ([GREEN, ran("npx prettier --write .")], "tests pass"),
    "or after red tests": ([RED, ran("ruff format")], "tests fail"),
    "two kinds in one command": (
        [
            failure(
                f"Exit code 1\n{printed('jest green')}\n{printed('eslint red')}",
                command="npm test && npm run lint",
            ),
            ran("npm run lint"),
        ],
        "tests pass",
    ),
    "a build keeps tests from running": ([ran("tsc && jest", "tsc red"), EDIT], "lint stale"),
    "green on a stash": (
        [RED, ran("git stash && pytest; git stash pop", "pytest green")],
        "tests fail",
    ),
    "red on a stash": ([GREEN, ran("git stash"), RED, ran("git stash pop")], "tests pass"),
    "red after it": ([ran("git stash"), GREEN, ran("git stash pop"), RED], "tests fail"),
    "or on new work": ([ran("git stash"), EDIT, RED], "tests fail"),
    "a red hook passes in silence": (
        [ran("git commit -m x", "jest red"), ran("git commit -m x")],
        "tests pass",
    ),
    "a background check": ([LAUNCH, ENDED], "tests unclear"),
    "is read": ([LAUNCH, ENDED, ran("tail -99 /t/b1.output", "go green")], "tests pass"),
    "by a tool": ([LAUNCH, ENDED, read("Read", "go red", file_path="/t/b1.output")], "tests fail"),
    "too early": ([LAUNCH, ran("cat /t/b1.output", "go green"), ENDED], "tests unclear"),
    "another task is read": (
        [LAUNCH, ENDED, ran("cat /t/b12.output", "go green")],
        "tests unclear",
    ),
    "only the next words count": (
        [ran("tsc | tail"), reply("Now the docs."), reply("Types are clean.")],
        "lint unclear",
    ),
}


@pytest.mark.parametrize("name", STORIES)
def test_which_result_stands(name):
    steps, expected = STORIES[name]
    session = live("idle", 60, GO, 30, *steps, DONE).session
    assert outcome_of(session, has_mode=False).words == [expected]


@pytest.mark.parametrize(
    ("line", "code", "output", "expected"),
    [
        # The exit code is its own.
        ("pytest", 0, "it handles 2 failed logins", "passed"),
        ("cd api && make test && echo fine", 2, "", "failed"),
        ("make lint && make test", 2, "", "failed"),
        ("(cd api && go test ./...) 2>&1", 1, "", "failed"),
        ("set -o pipefail; pytest | tail -1", 1, "", "failed"),
        ("set -e\nmake test\necho done", 0, "", "passed"),
        ("pytest && git commit -am x", 0, "", "passed"),
        # It is not, and nothing else tells.
        ("pytest | tail -1", 0, "", "unknown"),
        ("cd api && pytest 2>&1 | tail -1", 0, "", "unknown"),
        ("pytest; echo done", 0, "done", "unknown"),
        ("pytest\nls", 0, "", "unknown"),
        ("pytest || true", 0, "", "unknown"),
        ("true || pytest", 0, "", "unknown"),
        ("pytest &", 0, "", "unknown"),
        ("! pytest", 0, "", "unknown"),
        ("if pytest; then echo a; fi", 0, "", "unknown"),
        ("(make test && make lint) | tail", 0, "", "unknown"),
        ("make test; make lint", 0, "", "unknown"),
        ("tsc | grep src/export", 1, "", "unknown"),
        ("pytest && git commit -am x", 1, "", "unknown"),
        ("timeout 60 pytest", 124, "", "unknown"),
        # Its words tell.
        ("pytest | tail -1", 0, "2 failed, 40 passed in 1.2s", "failed"),
        ("pytest | tail -1", 0, "\x1b[31m1 error\x1b[0m in 0.2s", "failed"),
        ("pytest | tail -1", 0, "40 passed, 1 xfailed in 1.2s", "passed"),
        ("pytest && git commit -am x", 1, "40 passed\nhook says no", "passed"),
        ("pytest; ruff check", 0, "1 failed\nAll checks passed!", "failed"),
        ("npm test | tail", 0, " 9 pass\n 0 fail", "passed"),
        ("npm test | tail", 0, "  9 passing\n  1 failing", "failed"),
        ("npx tsc | head", 0, "a.ts(1,1): error TS2322: no", "failed"),
        ("mypy . | tail -1", 0, "Found 3 errors in 1 file", "failed"),
        ("make test 2>&1 | tail", 0, "make: *** [test] Error 1", "failed"),
        ("cargo test | tail", 0, "test result: ok. 3 passed; 0 failed", "passed"),
        ("go test ./... | tail -2", 0, "ok  \tapp\t0.1s\nFAIL", "failed"),
        ("go test ./... | tail -2", 0, "ok  \tapp\t0.1s", "passed"),
        # They speak for only a part.
        ("go test ./... | head -1", 0, "ok  \tapp\t0.1s", "unknown"),
        ("cargo test | grep ok", 0, "test result: ok. 3 passed; 0 failed", "unknown"),
        ("npm test | tail; npm run test:e2e | tail", 0, "9 passed", "unknown"),
        ("pytest | tail -1; ruff check", 0, "Killed\nAll checks passed!", "unknown"),
        # It never started.
        ("pytest", 127, "pytest: command not found", None),
        ("npm run lint", 1, 'npm error Missing script: "lint"', None),
        ("cd apo && pytest", 1, "bash: cd: apo: No such file or directory", None),
        ("go test ./...", 1, "--- FAIL: TestHelp\n unknown command", "failed"),
        # It cannot be split.
        ("pytest -k 'cart", 0, "9 passed", "unknown"),
        ("pytest -k 'cart", 2, "", "unknown"),
        pytest.param("pytest " + "x " * 99_999, 0, "", "unknown", id="too long"),
        pytest.param("{ " * 990 + "(pytest)" + "; }" * 990, 0, "", "unknown", id="too deep"),
        pytest.param("pytest | cat", 0, "\ud800\0" + "1" * 9_999_999, "unknown", id="odd output"),
    ],
)
def test_what_came_of_a_check(line, code, output, expected):
    assert judged(line, code, output) == expected


@pytest.mark.parametrize(
    ("line", "code", "output", "expected"),
    [
        ("git add -A && git commit -m x", 1, "format check failed", True),
        ("git -C api push 2>&1 | tail", 0, " ! [rejected] main -> main", True),
        ("git commit -m \"$(cat <<'EOF'\nFix; it's done\nEOF\n)\"", 1, "no", True),
        ("git commit -m x | tail", 0, "ruff.......Failed\n- hook id: ruff", True),
        ("git commit -m x", 0, "[main 1a2b3c4] x", False),
        ("git commit -m x", 1, "nothing to commit, working tree clean", None),
        ("make test && git commit -m x", 2, "", None),
        ("git commit -qm x && git status", 0, "nothing to commit, working tree clean", False),
        ("git commit -m x && gh pr create", 1, "[main 1a2b3c4] x\nno remote", False),
        ("git commit -m x && git push", 1, "[main 1a2b3c4] x\nno upstream", True),
        ("git push || git push -f", 0, " ! [rejected] a -> a\n + 1a2...3c4 a -> a", False),
    ],
)
def test_whether_a_commit_was_refused(line, code, output, expected):
    assert was_refused(purpose_of(line), CommandOutput(output, bool(code))) is expected


@pytest.mark.parametrize(
    ("command", "commits"),
    [
        ("git push origin main", True),
        ("git stash push -m wip", False),
        ("git commit --dry-run", False),
        ("git push -u origin main --tags --dry-run", False),
    ],
)
def test_a_stash_or_a_dry_run_is_no_commit(command, commits):
    assert getattr(purpose_of(command), "commits", False) is commits


PIECES = ["pytest", "make test", "ls", " ", ";", "&&", "||", "|", "&", "(", ")", "'", '"', "\n"]


@given(st.lists(st.sampled_from([*PIECES, "$(", "<<E", "\ud800", "\0", "sh -c "]), max_size=12))
def test_no_line_is_an_error_and_none_that_fails_in_silence_has_passed(pieces):
    assert judged("".join(pieces), 1) in (None, "failed", "unknown")


def test_a_read_that_is_cut_anywhere_gives_the_same_outcome_as_a_whole_one(project):
    records = [
        prompt("Go"),
        *failure("Exit code 1", command="make test"),
        *failure("Exit code 1", command="git commit -am x"),
        *LAUNCH,
        *ran("sed -i s/a/b/ cart.py; npx tsc | tail"),
        reply("Types are clean."),
        ENDED,
        *read("Read", "go red", file_path="/t/b1.output"),
        *(record for _ in range(410) for record in success(command="ls")),
        reply("Shall I go on?"),
    ]
    path = project.transcript(records)
    whole, lines = thread_in(path), path.read_bytes().splitlines(keepends=True)
    assert [(each.kind, each.result) for each in whole.results.checks] == [
        ("tests", "failed"),
        ("tests", "failed"),
        ("lint", "passed"),
    ]
    assert (whole.results.commit.was_refused, whole.closing) == (True, "request")
    for cut in range(1, 15):
        path.write_bytes(b"".join(lines[:cut]))
        first = read_new(source_of(str(path)), Unread(str(path), path.stat(), None)).position
        path.write_bytes(b"".join(lines))
        assert (
            read_new(source_of(str(path)), Unread(str(path), path.stat(), first)).position.thread
            == whole
        )
