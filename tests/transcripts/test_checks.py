"""From a shell command and its output to what came of its check or its commit."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omcd.programs import source_of
from omcd.transcripts.catch_up import Unread, read_new
from omcd.transcripts.checks import purpose_of, result_of_check, was_refused
from omcd.transcripts.entries import Result
from tests.support.records import failure, prompt, reply, success
from tests.support.world import thread_in


def ended(code, output):
    if code:
        return Result(None, 0, None, "c", error=f"Exit code {code}\n{output}", has_exit_code=True)
    return Result(None, 0, None, "c", json.dumps(output).encode())


def judged(line, code=0, output=""):
    purpose = purpose_of(line)
    return result_of_check(purpose, ended(code, output)) if purpose and purpose.check else None


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("cd api && CI=1 timeout 60 uv run --frozen python3.12 -m pytest -q", "tests"),
        (".venv/bin/pytest", "tests"),
        ("npm run test:unit", "tests"),
        ("node --test", "tests"),
        ("./gradlew clean test", "tests"),
        ("python manage.py test", "tests"),
        ("bash scripts/run_tests.sh", "tests"),
        ("script/test", "tests"),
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
    ],
)
def test_what_is_a_check(line, kind):
    assert getattr(purpose_of(line), "check", None) == kind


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
        ("npm test | tail; npm run lint | tail", 0, "9 passed", "unknown"),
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
        ("git commit -m x", 0, "[main 1a2b3c4] x", False),
        ("git commit -m x", 1, "nothing to commit, working tree clean", None),
        ("make test && git commit -m x", 2, "", None),
    ],
)
def test_whether_a_commit_was_refused(line, code, output, expected):
    assert was_refused(purpose_of(line), ended(code, output)) is expected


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
        *success(command="make lint"),
        *(record for _ in range(210) for record in success(command="ls")),
        reply("Shall I go on?"),
    ]
    path = project.transcript(records)
    whole, lines = thread_in(path), path.read_bytes().splitlines(keepends=True)
    assert [(each.kind, each.result) for each in whole.results.checks] == [
        ("lint", "passed"),
        ("tests", "failed"),
    ]
    assert (whole.commit.was_refused, whole.closing) == (True, "request")
    for cut in range(1, 9):
        path.write_bytes(b"".join(lines[:cut]))
        first = read_new(source_of(str(path)), Unread(str(path), path.stat(), None)).position
        path.write_bytes(b"".join(lines))
        assert (
            read_new(source_of(str(path)), Unread(str(path), path.stat(), first)).position.thread
            == whole
        )
