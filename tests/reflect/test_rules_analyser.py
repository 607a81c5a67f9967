import pytest

from omcd.reflect.analysers.corrections import Wordings, words_of
from omcd.reflect.analysers.missing_things import find_missing
from omcd.reflect.analysers.renames import is_close
from omcd.reflect.ingest.ledger import Excerpt
from tests.support.records import DECLINED, failure, prompt, result
from tests.support.reflecting import findings, mistake_in, night, reflect, sessions_with

ABSENT = "No such file or directory"


@pytest.mark.parametrize(
    ("tool", "target", "error", "expected"),
    [
        ("Read", "/p/a b.md", "File does not exist. Note: your current", "file /p/a b.md"),
        ("Grep", "/p/lib", "Path does not exist: /p/lib", "folder /p/lib"),
        ("Skill", "ship", "Unknown skill: ship", "skill ship"),
        ("Agent", "qa", "Agent type 'qa' not found. Available agents: x", "agent qa"),
        ("Bash", "rg x", "Exit code 127\n/bin/bash: line 1: rg: command not found", "program rg"),
        ("Bash", "rg x", "(eval):1: command not found: rg", "program rg"),
        ("Bash", "npm test", "sh: 1: jest: not found", "program jest"),
        ("Bash", "./go.sh", "sh: 1: ./go.sh: not found", "file ./go.sh"),
        ("Bash", "./go.sh", f"/bin/bash: line 1: ./go.sh: {ABSENT}", "file ./go.sh"),
        ("Bash", "./go.sh", "(eval):1: no such file or directory: ./go.sh", "file ./go.sh"),
        ("Bash", "cd web", f"/bin/bash: line 1: cd: web: {ABSENT}", "folder web"),
        ("Bash", "cd web", "(eval):cd:1: no such file or directory: web", "folder web"),
        ("Bash", "ls doc", f"ls: cannot access 'doc': {ABSENT}", "file doc"),
        (
            "Bash",
            "python x.py",
            f"python: can't open file '/p/x.py': [Errno 2] {ABSENT}",
            "file /p/x.py",
        ),
        ("Bash", "python3 -m nox", "/usr/bin/python3: No module named nox", "module nox"),
        ("Bash", "npm run lint", 'npm error Missing script: "lint"\n', "script lint"),
        ("Bash", "make fmt", "make: *** No rule to make target 'fmt'.  Stop.", "script fmt"),
        ("Edit", "/p/a", "String to replace not found in file.", None),
        ("Edit", "/p/a", "File has not been read yet. Read it first.", None),
        ("Bash", "ls", "Sibling tool call errored", None),
        ("Bash", "pytest a.py", f"E   cat: a.py: {ABSENT}\n1 failed", None),
        ("Bash", "go test", f"--- FAIL: TestX\nopen x.json: {ABSENT.lower()}", None),
        ("Bash", "make", f"cp: cannot stat 'out.bin': {ABSENT}", None),
        ("Bash", "ls *.go", f"ls: cannot access '*.go': {ABSENT}", None),
        ("Bash", "curl x", "Exit code 22\nerror: 404: not found", None),
    ],
)
def test_which_failures_point_at_a_fix(tool, target, error, expected):
    missing = find_missing(Excerpt("failure", error, tool, target))
    assert (missing and f"{missing.kind} {missing.name}") == expected


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("No, use pnpm instead of npm", "please use pnpm instead of npm!", True),
        ("Don't add comments to every line", "do not add comments to every single line", True),
        ("use pnpm instead of npm", "use npm instead of pnpm", False),
        ("use pnpm instead of npm", "use yarn instead of npm", False),
        (
            "always push feature branches right after tests pass",
            "never push feature branches right after tests pass",
            False,
        ),
    ],
)
def test_near_identical_corrections_share_a_pattern(one, other, is_same):
    first = Wordings([], 0.8).pattern_of(words_of(Excerpt("prompt", one)))
    later = Wordings([first], 0.8).pattern_of(words_of(Excerpt("prompt", other)))
    assert (first == later) is is_same


@pytest.mark.parametrize(
    "excerpt",
    [
        Excerpt("prompt", "commit and push"),
        Excerpt("prompt", "No, that's not right"),
        Excerpt("opening", "never use tabs here"),
    ],
)
def test_what_is_repeated_but_is_no_correction(excerpt):
    assert words_of(excerpt) is None


@pytest.mark.parametrize(
    ("instructions", "files", "expected"),
    [
        ("See docs/setup.md.", ["docs/set-up.md"], "See docs/set-up.md."),
        ("See `./docs/setup.md`", ["docs/SETUP.rst"], "See `./docs/SETUP.rst`"),
        ("See docs/setup.md", ["guides/setup.md"], "See guides/setup.md"),
        (
            "docs/setup.md\nx\n[a](docs/setup.md)",
            ["docs/setups.md"],
            "docs/setups.md\nx\n[a](docs/setups.md)",
        ),
        (
            "old/docs/setup.md\ndocs/setup.md",
            ["docs/setups.md"],
            "old/docs/setup.md\ndocs/setups.md",
        ),
        ("In docs/:\n- `setup.md`", ["docs/setups.md"], "In docs/:\n- `setups.md`"),
        ("In docs/:\n- `setup.md`", ["docs/setup.md"], None),
        ("See docs/setup.md", ["docs/set-up.md", "docs/set_up.md"], None),
        ("See docs/setup.md", ["docs/usage.md"], None),
        ("See docs/setup.md", ["docs/setup2.md"], None),
        ("See docs/setup.md", ["docs/setup.md", "docs/set-up.md"], None),
        ("Nothing about it", ["docs/set-up.md"], None),
    ],
)
def test_a_patch_is_drafted_only_where_the_fix_is_certain(project, instructions, files, expected):
    project.commit({"CLAUDE.md": instructions} | dict.fromkeys(files, ""))
    asked = f"{project.path}/docs/setup.md"
    sessions_with(project, 3, lambda: failure("File does not exist.", "Read", file_path=asked))
    night(project)
    [finding] = findings(project)
    assert reflect(project, "apply", finding["id"]).code == (0 if expected else 2)
    assert (project.path / "CLAUDE.md").read_text() == (expected or instructions)


@pytest.mark.parametrize(
    ("wrong", "name", "expected"),
    [
        ("manual_commit_logs.go", "manual_commit_log.go", True),
        ("manual_commit_logs.go", "manual_commit_hooks.go", False),
        ("manual_commit_logs.go", "manual_commit_logs_test.go", False),
        ("run-tests.sh", "run-all-tests.sh", True),
        ("config.yml", "config.yaml", True),
        ("api-v1.md", "api-v2.md", False),
    ],
)
def test_a_close_name_is_a_slip_and_not_a_sibling(wrong, name, expected):
    assert is_close(wrong, name) is expected


def test_a_misnamed_script_gets_a_patch(project):
    project.commit(
        {
            "AGENTS.md": "Run `npm run type-check`.",
            "package.json": {"scripts": {"typecheck": "tsc"}},
        }
    )
    sessions_with(
        project,
        3,
        lambda: failure('npm error Missing script: "type-check"', command="npm run type-check"),
    )
    night(project)
    assert findings(project)[0]["patch"] == {
        "file": "AGENTS.md",
        "old_text": "type-check",
        "new_text": "typecheck",
    }


def test_findings_rank_by_usefulness_and_noise_only_raises_the_error_rate(project):
    project.commit({"CLAUDE.md": "Run scripts/run-tests.sh", "scripts/run_tests.sh": ""})
    sessions_with(project, 20, lambda: failure("String to replace not found in file.", "Edit"))
    sessions_with(project, 20, lambda: failure("Exit code 1\nFAILED test_a.py", command="pytest"))
    sessions_with(
        project, 15, lambda: failure("File does not exist.", "Read", file_path="guess.py")
    )
    sessions_with(project, 2, lambda: [prompt("No, use make clean")])
    sessions_with(project, 2, lambda: [result("1", DECLINED, True, userFeedback="use make clean")])
    mistake_in(project, 3)
    assert night(project)["tool_errors"] == 58
    ranked = [finding["pattern"] for finding in reflect(project, "list", "--json").records]
    assert ranked == [
        "missing-path:scripts/run-tests.sh",
        "correction:use+make+clean",
        "missing-path:guess.py",
    ]
