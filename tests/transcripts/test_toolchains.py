"""Checks behind wrappers, in containers and monorepos, on Windows, and of tools not recorded."""

import pytest

from omcd.rules.outcome import outcome_of
from omcd.transcripts.replies import kinds_said_to_pass
from tests.rules.test_endings import DONE, GO, live
from tests.runners.replay import replayed
from tests.transcripts.test_checks import EDIT, judged, ran


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("npm -w packages/api t", "tests"),
        ("yarn workspaces foreach -A run test", "tests"),
        ("npx nx run api:test", "tests"),
        ("pnpm nx affected --target=lint,test", "tests"),
        ("./gradlew app:integrationTest", "tests"),
        ("hatch run test", "tests"),
        ("bin/rails test:system", "tests"),
        ("go -C api test ./...", "tests"),
        ("npx -y vitest@latest run", "tests"),
        ("conda run -n shop python -m pytest", "tests"),
        ("doppler run -- npm test", "tests"),
        ("rtk cargo test", "tests"),
        ("sudo -u app timeout -s KILL 60 pytest", "tests"),
        ("docker compose -f a.yml -f b.yml exec -T web bin/rspec", "tests"),
        ("docker compose exec web bash -c \"cd api && pytest -k 'a b'\"", "tests"),
        ("/bin/zsh -lc 'cd api && pytest'", "tests"),
        ("ssh ci 'cd api && pytest'", "tests"),
        (r'".venv\Scripts\python.exe" -m pytest', "tests"),
        ("cmd.exe /c gradlew.bat test", "tests"),
        ('pwsh -NoProfile -Command "cd api; dotnet test"', "tests"),
        ("pnpm format:check", "lint"),
        ("mvn clean install", "build"),
        ("./gradlew build -x test", "build"),
        ("docker compose exec web pip install pytest", None),
        ("docker compose exec -T web which pytest", None),
        ("docker run -d shop npm test", None),
        ("docker exec -d web sh -c 'npm test'", None),
        ("tmux new -d bash -c 'npm test'", None),
        ("ssh ci git commit -m 'make test pass'", None),
        ("command -v pytest", None),
        ("npx nx show project test", None),
        ("bun test-db.ts", None),
    ],
)
def test_what_is_a_check(line, kind):
    assert replayed(line, 0, "").kind == kind


def test_an_echoed_ok_does_not_make_tests_of_a_lint():
    assert replayed("tsc && echo OK", 0, "OK").words == ["lint passes"]


DOTNET = "{}!  - Failed:     {}, Passed:     4, Skipped:     0, Total:     5\n\nTest run for B\n"


@pytest.mark.parametrize(
    ("line", "output", "expected"),
    [
        ("dotnet test", DOTNET.format("Failed", 1) + DOTNET.format("Passed", 0), "failed"),
        ("dotnet test", DOTNET.format("Passed", 0) * 2, "passed"),
        ("dotnet test", "Test run summary: Failed!\n  total: 5\n  failed: 1", "failed"),
        ("dotnet test --filter X", "No test matches the given testcase filter `X`", None),
        ("pnpm test", "a:test: 1 failed\na:test: again\n Tasks: 1 successful, 1 total", "passed"),
        ("rspec", "rspec ./spec/a_spec.rb:3 # A adds\n\nRandomized with seed 1", "failed"),
        ("npm run build", "built in 1s\n\n> a\n> b\n\n  throw err;\nNode.js v22.1.0", "unknown"),
        ("docker compose run --rm test", "2 failed, 4 passed in 1s", "failed"),
        ("docker compose exec web cat ci.log", "2 failed, 4 passed in 1s", None),
        ("docker compose exec web pytest", 'service "web" is not running', None),
    ],
)
def test_what_a_summary_shows(line, output, expected):
    assert judged(f"{line} 2>&1 | tail -20", 0, output) == expected


@pytest.mark.parametrize(
    ("red", "green", "expected"),
    [
        ("pnpm --filter web exec jest", "pnpm --filter api exec jest", "failed"),
        ("uv run --package web pytest", "uv run --package api pytest", "failed"),
        ("nx test web", "nx test api", "failed"),
        ("make test", "make test PKG=cart", "failed"),
        ("make test", "make test lint V=1", "passed"),
        ("pytest", "docker compose exec -e A=b web python -m pytest -p no:xdist", "passed"),
        ("cargo test -p cart", "cargo test --workspace", "passed"),
        ("rspec spec/a_spec.rb:12", "rspec spec/a_spec.rb", "passed"),
        ("dotnet test", "dotnet test -v q --logger trx", "passed"),
    ],
)
def test_a_pass_undoes_only_a_failure_that_it_covers(red, green, expected):
    session = live("idle", 60, GO, 30, *ran(red, "jest red"), *ran(green), DONE).session
    assert outcome_of(session, has_mode=False).check == expected


@pytest.mark.parametrize(
    ("red", "other"),
    [
        ("./dev test", "./dev migrate"),
        ("make gate", "make clean"),
        ("docker compose run test", "docker compose exec db psql"),
    ],
)
def test_a_script_that_has_failed_is_no_check_with_other_arguments(red, other):
    session = live("idle", 60, GO, 30, *ran(red, "jest red"), *EDIT, *ran(other), DONE).session
    assert outcome_of(session, has_mode=False).check == "failed"


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("Build passes, now let me make sure that the tests pass.", {"build"}),
        ("Lint is clean, so I'll commit.", {"lint"}),
        ("Lint passes with only pre-existing warnings.", {"lint"}),
        ("If the tests pass, I'll commit.", set()),
        ("3 of 5 tests pass.", set()),
        ("5/5 tests pass.", {"tests"}),
        ("Tests pass except for the login one.", set()),
        ("The test passes the wrong id.", set()),
    ],
)
def test_what_a_reply_says_has_passed(text, kinds):
    assert kinds_said_to_pass(text) == kinds
