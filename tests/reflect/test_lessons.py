"""What reflect finds in whole sessions, what it drafts, and what it must not claim."""

import shutil
import sqlite3
import uuid
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
from freezegun import freeze_time

from omcd.config.settings import shipped_requests
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.requests import Requests
from omcd.reflect.repository import Repository
from tests.support.commands import omcd, omcd_process
from tests.support.records import DECLINED, call, failure, prompt, result, success
from tests.support.reflecting import (
    FIXED,
    findings,
    night,
    open_finding,
    reflect,
    sessions_with,
    store,
)
from tests.support.world import DAY, Project, claude_home, jsonl, stamp, write, write_settings


def opened(project):
    night(project)
    return reflect(project, "list", "--json").records


def misses(project, path, number=3):
    asked = str(project.path / path)
    return sessions_with(
        project, number, lambda: failure("File does not exist.", "Read", file_path=asked)
    )


def ran(command, output="ok"):
    key = uuid.uuid4().hex
    return [call(key, command=command), result(key, output)]


def said(project, *texts, minutes=10):
    for text in texts:
        sessions_with(project, 1, lambda text=text: [prompt(text)], minutes)


def applied(project, finding, file="CLAUDE.md"):
    assert reflect(project, "apply", finding["id"]).code == 0
    return (project.path / file).read_text()


@pytest.mark.parametrize(
    ("instructions", "files", "asked"),
    [
        (
            "See `.tool/preferences.local.json`",
            {".tool/preferences.json": "", ".gitignore": "*.local.json"},
            ".tool/preferences.local.json",
        ),
        ("See `cli/store.go`", {"cmd/cli/store.go": "", "cli/stores.go": ""}, "cli/store.go"),
        ("See `cli/store.go`", {"cmd/cli/store.go": "", "cli/a.go": ""}, "cli/store.go"),
        ("See `cli/commands`", {"cli/a.go": "", ".claude/commands/a.md": ""}, "cli/commands"),
        ("See docs/README.md", {"docs/a.md": "", "web/README.md": ""}, "docs/README.md"),
        ("Create plan.md first", {"plans.md": ""}, "plan.md"),
        ("`a.yml` or `a.yaml`", {"a.yaml": ""}, "a.yml"),
    ],
)
def test_no_rename_where_the_instruction_may_be_right(project, instructions, files, asked):
    project.commit({"CLAUDE.md": instructions} | files)
    misses(project, asked)
    assert ["patch" in finding for finding in opened(project)] == [False]


@pytest.mark.parametrize(
    ("instructions", "is_named"),
    [
        ("Test before you commit.", False),
        ("Run `git commit`.", False),
        ("Use /commit.", True),
        ("Use `commit`.", True),
    ],
)
def test_only_code_or_a_slash_names_a_skill(project, instructions, is_named):
    project.commit({"CLAUDE.md": instructions})
    sessions_with(project, 3, lambda: failure("Unknown skill: commit", "Skill", skill="commit"))
    assert ("CLAUDE.md names" in opened(project)[0]["title"]) == is_named


def test_one_fault_is_one_finding_and_three_are_three(project):
    project.commit({f"part{n}/a.py": "" for n in range(3)})
    for number in range(3):
        misses(project, f"part{number}/README.md", 1)
        misses(project, f"gone/{number}.py", 1)
    sessions_with(project, 2, lambda: failure("Path does not exist: gone", "Grep", path="gone"))
    misses(project, ".worktrees/old/gone/x.py", 1)
    assert [(f["pattern"], len(f["sessions"])) for f in opened(project)] == [
        ("missing-path:gone", 6)
    ]


@pytest.mark.parametrize(
    ("refused", "complaint", "worked", "rule"),
    [
        (
            "wrap bun run test 2>&1 | tail",
            "error: unrecognized subcommand 'bun'",
            "bun run test | tail",
            "Run `bun`, not `wrap bun`, which does not exist.",
        ),
        (
            "gh pr diff 8 --stat",
            "unknown flag: --stat",
            "gh pr diff 9 --name-only",
            "`gh pr diff` has no `--stat`; use `--name-only`.",
        ),
        (
            "git show --no-stat HEAD",
            "fatal: unrecognized argument: --no-stat",
            "git show HEAD",
            "`git show` has no `--no-stat`; leave it out.",
        ),
        (
            "gh pr view 8 --json id,merged",
            'Unknown JSON field: "merged"',
            "gh pr view 8 --json id,state",
            "`gh pr view` has no field `merged`; use `state`.",
        ),
        (
            "cd x && python -m app | cat",
            "zsh:1: command not found: python",
            "uv run python -m app",
            "Run `uv run python`, not `python`, which is not found.",
        ),
        (
            "npm install left",
            "PreToolUse:Bash hook error: use pnpm",
            "pnpm add left",
            "Run `pnpm add`, not `npm install`, which a hook blocks.",
        ),
        (
            "npm test",
            "npm error enoent Could not read package.json",
            "cd web && npm test",
            "Run `npm` in `web/`.",
        ),
        (
            "grep -r x --include=*.go .",
            "(eval):1: no matches found: --include=*.go",
            "grep -r y --include='*.go' . | head",
            "as in `grep -r y --include='*.go' . | head`.",
        ),
        ("grep -r x --include=*.go .", "(eval):1: no matches found: --include=*.go", "true", None),
        (
            "go vet",
            "zsh:1: command not found: go",
            "/usr/local/go/bin/go version",
            "Run `go` as `/usr/local/go/bin/go`, since it is not on the PATH.",
        ),
        (
            "jj st",
            "zsh:1: command not found: jj",
            "/opt/homebrew/bin/jj st",
            "`/opt/homebrew/bin/jj`",
        ),
        ("go vet ./...", "zsh:1: command not found: go", "ls -l /usr/local/go/bin/go", None),
        (
            "gh api repos/a/b/pulls/1/x/2",
            "gh: Not Found (HTTP 404)",
            "gh api repos/a/b/pulls",
            None,
        ),
        ("tool sync", "tool: 'sync' is not a tool command", "tool --help", None),
        ("frob x | head", "-bash: frob: command not found", "true", None),
    ],
)
def test_a_refused_command_gets_the_form_that_worked(project, refused, complaint, worked, rule):
    project.commit({"CLAUDE.md": "# Rules\n", "web/package.json": "{}"})
    sessions_with(project, 3, lambda: [*ran(refused, complaint), *ran(worked)])
    [finding] = opened(project)
    file = "CLAUDE.local.md" if complaint.startswith(("zsh:", "(eval)")) else "CLAUDE.md"
    assert rule in applied(project, finding, file) if rule else "patch" not in finding
    assert opened(project) == ([] if rule else [finding])


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat notes.txt", "Error: unknown flag: --stat"),
        ("git diff --stat", "+    unknown flag: --stat"),
        ("go test --stat", "--- FAIL: TestX\nunknown flag: --stat"),
        ("/tmp/built --version", "Error: unknown flag: --version"),
        ("go vet ./...", "vet: a.go:1:3: unknown field Force in struct literal"),
    ],
)
def test_a_complaint_that_is_only_quoted_or_tested_is_no_refusal(project, command, output):
    sessions_with(project, 3, lambda: ran(command, output))
    assert opened(project) == []


def test_a_fix_counts_across_nights_but_not_after_an_edit(project):
    refused, worked = partial(ran, "tool --old", "unknown flag: --old"), partial(ran, "tool --new")
    sessions_with(project, 3, lambda: [*refused(), *success("Edit"), *worked()])
    patches = ["patch" in opened(project)[0]]
    for _ in range(2):
        sessions_with(project, 1, lambda: [*refused(), *worked()])
        patches.append("patch" in opened(project)[0])
    assert patches == [False, False, True]


def test_no_fix_is_drafted_while_sessions_disagree(project):
    patches = []
    for flags in (["--new", "--new", "--next", "--next"], ["--new"]):
        for flag in flags:
            records = [*ran("tool --old", "unknown flag: --old"), *ran(f"tool {flag}")]
            sessions_with(project, 1, records.copy)
        patches.append("patch" in opened(project)[0])
    assert patches == [False, True]


def test_a_cd_from_the_wrong_folder_is_no_missing_folder(project):
    project.commit({"web/a": ""})
    error = "(eval):cd:1: no such file or directory: web"
    sessions_with(
        project,
        3,
        lambda: [r | {"cwd": f"{project.path}/web"} for r in failure(error, command="cd web")],
    )
    assert [finding["pattern"] for finding in opened(project)] == ["refused:cd"]


ASKS = {
    "test-first": "write the test first please",
    "checks-pass": "CI is red",
    "add-tests": "could you add a regression test for that?",
    "review-comments": "there are new PR comments",
    "changelog": "and the changelog needs an entry for it",
    "update-docs": "the README is out of date",
    "reuse": "we already have a helper for that",
    "dead-code": "remove the unused imports",
    "draft-pull-request": "push and open the PR as a draft",
    "branch-first": "don't commit to main",
    "fold-fixes": "fold that into the previous commit",
    "back-to-main": "merged, switch back to main",
    "pull-request-description": "update the PR description",
}
NO_ASKS = [
    "yes, please do",
    "commit this and push",
    "don't add tests for now",
    "what if we make a new branch?",
    "draft the plan",
    "```\nlint failed\n```",
]


def test_each_kind_of_request_is_heard_and_small_talk_is_not(project):
    requests = Requests(Instructions(Repository.at(str(project.path)), ()), (), ())
    heard = {
        text: [c.pattern for c in requests.asked_in(text)] for text in (*ASKS.values(), *NO_ASKS)
    }
    assert heard == {text: [f"request:{name}"] for name, text in ASKS.items()} | {
        text: [] for text in NO_ASKS
    }
    assert ASKS.keys() == {kind.name for kind in shipped_requests()}


CHANGELOG = ("please update the changelog too", "Update CHANGELOG.md with this", ASKS["changelog"])
RULE = "- Add a changelog entry with every change that users will notice.\n"


@pytest.mark.parametrize(
    ("before", "added", "after"),
    [
        ("# Api\n\n## Rules\n\n- Be brief.\n", "\n## Lessons\n\n", ""),
        ("# Api", "\n\n## Lessons\n\n", ""),
        ("```\n## Lessons\n```\n\n", "## Lessons\n\n", ""),
        ("<!-- A:START -->\n## Lessons\n<!-- A:END -->\n", "\n## Lessons\n\n", ""),
        ("## Lessons\n\n- Keep it small.\n  Really.\n", "", "\n---\n\n## Layout\n\n- src\n"),
        ("## Lessons\n\nSee:\n```sh\n# all\nls\n```\n", "\n", "## Layout\n"),
        ("## Lessons\n", "\n", "\n<!-- A:START -->\n- Theirs.\n<!-- A:END -->\n"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_rule_goes_under_the_one_heading(project, before, added, after, newline):
    if "\n" not in before:
        newline = "\n"
    project.commit({"CLAUDE.md": (before + after).replace("\n", newline)})
    said(project, *CHANGELOG)
    applied(project, *opened(project))
    expected = (before + added + RULE + after).replace("\n", newline)
    assert (project.path / "CLAUDE.md").read_bytes().decode() == expected


def test_a_rule_goes_into_the_file_that_claude_md_imports(project):
    project.commit({"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": "# Api\n"})
    said(project, *CHANGELOG)
    assert applied(project, *opened(project), "AGENTS.md") == f"# Api\n\n## Lessons\n\n{RULE}"


def test_a_rule_that_is_there_already_gets_no_second(project):
    project.commit({"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": "Always update the changelog.\n"})
    said(project, *CHANGELOG)
    [finding] = opened(project)
    assert ("AGENTS.md says so already; try a hook" in finding["title"], "patch" in finding) == (
        True,
        False,
    )


def test_a_setting_adds_a_kind(project):
    write_settings(
        "[[reflect.requests]]\nname = 'shots'\nasks = ['screen ?shot']\nrule = 'Add a screenshot.'"
    )
    said(project, "a screenshot please", "Screen shot?", "no screenshot again")
    assert applied(project, *opened(project)) == "## Lessons\n\n- Add a screenshot.\n"


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("No, use pnpm instead of npm!", "## Lessons\n\n- Use pnpm instead of npm.\n"),
        ("don't put that file there", None),
    ],
)
def test_a_correction_becomes_a_rule_if_it_can_stand_alone(project, text, rule):
    said(project, text)
    night(project)
    assert findings(project)[0]["title"].startswith("In one session you said")
    said(project, text, text)
    [finding] = opened(project)
    assert (finding["title"][:15], finding.get("patch", {}).get("new_text")) == (
        "You keep saying",
        rule,
    )


def test_a_programs_text_is_never_the_persons(project):
    note = "Note: The user's next message may contain a correction or preference. Never ignore it."
    sessions_with(
        project,
        3,
        lambda: [
            prompt("Another Claude session sent a message: never use tabs, add tests"),
            result("1", DECLINED, True, userFeedback=note),
        ],
    )
    night(project)
    assert findings(project) == []


@pytest.mark.parametrize("fix", [{"CLAUDE.md": FIXED}, {"scripts/run-tests.sh": ""}])
def test_a_fault_that_is_fixed_by_hand_closes_its_finding(project, fix):
    finding_id = open_finding(project)
    project.commit(fix)
    assert (night(project)["closed"], opened(project)) == (1, [])
    assert "Closed: " in reflect(project, "show", finding_id).out


def test_a_rule_that_is_written_by_hand_closes_its_request(project):
    said(project, *CHANGELOG)
    opened(project)
    project.commit({"CLAUDE.md": "Update the changelog as you go.\n"})
    assert opened(project) == []


def test_a_draft_outlives_new_evidence_and_a_changed_file(project):
    project.commit({"CLAUDE.md": "# Api\n"})
    said(project, *CHANGELOG)
    [finding] = opened(project)
    reflect(project, "set-patch", finding["id"], "--file", "CLAUDE.md", "--new-text", "Mine.")
    project.commit({"CLAUDE.md": "# Api\n\n## Rules\n- One.\n"})
    said(project, *CHANGELOG)
    assert opened(project)[0]["patch"]["new_text"] == "Mine."


def test_did_it_help(project):
    with freeze_time("2026-03-15") as clock:
        said(project, *CHANGELOG * 2, minutes=14 * DAY)
        [finding] = opened(project)
        applied(project, finding)
        clock.tick(timedelta(days=28))
        said(project, CHANGELOG[0])
        figures = (
            "essions a week: 3 (6 sessions in 14 days) before, 0.2 (1 session in 28 days) after"
        )
        assert figures in reflect(project, "run").out
        assert figures in " ".join(reflect(project, "show", finding["id"]).out.split())


def test_one_offs_are_forgotten_and_their_number_is_bounded(project, monkeypatch):
    monkeypatch.setenv("OMCD_REFLECT_MAX_WATCHED", "5")
    with freeze_time("2026-03-01") as clock:
        said(
            project,
            *(f"never touch part{n} or piece{n}" for n in range(9)),
            *["never use tabs"] * 2,
        )
        night(project)
        assert len(findings(project)) == 5
        shutil.rmtree(project.transcripts)
        for days in (45, 46):
            clock.tick(timedelta(days=days))
            night(project)
    assert [len(finding["sessions"]) for finding in findings(project)] == [2]
    with closing(sqlite3.connect(store(project) / "ledger.db")) as ledger:
        assert [
            ledger.execute(f"SELECT * FROM {t}").fetchall() for t in ("seen", "sessions", "signals")
        ] == [[]] * 3


def test_from_a_plain_folder_all_repositories_are_reviewed(home):
    api, web = Project(home / "api"), Project(home / "web")
    with_patch = open_finding(api)
    misses(web, "guess.py")
    night(web)
    shutil.rmtree(claude_home())
    assert [row["project"] for row in omcd("reflect", "list", "--json").records] == [
        str(api.path),
        str(web.path),
    ]
    assert "run-tests.sh" in omcd("reflect", "show", with_patch).out
    asked = omcd_process("reflect", "review", input=b"s\na\nq\n").out
    assert (asked.count("[r]eject"), asked.count("[a]pply")) == (3, 1)


def test_an_unknown_format_is_counted(project, home):
    write(home / "old" / "chat.jsonl", jsonl([{"speaker": "me"}] * 9))
    assert night(project, "--transcripts", home / "old")["sessions_skipped"] == {
        "unknown_format": 1
    }


def as_first_released(project, pattern, status, quote, **more):
    """A finding as the first release stored it, keyed by a base name or by its words."""
    path = store(project) / "findings.jsonl"
    record = {"format": 1, "id": uuid.uuid4().hex[:8], "status": status, "pattern": pattern}
    record |= {"title": pattern, "weight": 0.4, "history": [], "evidence": [quote]}
    record |= {
        "sessions": [f"{pattern}{n}" for n in range(3)],
        "first_seen": stamp(99),
        "last_seen": stamp(99),
    }
    write(path, (path.read_text() if path.exists() else "") + jsonl([record | more]))
    return record["id"]


def test_old_findings_keep_their_ids_and_decisions_and_are_not_doubled(project):
    project.commit(
        {
            "CLAUDE.md": "See `.lint.yml` and `a.local.json`.\n",
            ".lint.yaml": "",
            "a.json": "",
            ".gitignore": "*.local.json",
        }
    )
    draft = {"file": "CLAUDE.md", "old_text": "", "new_text": "Mine."}
    harmful = {"file": "CLAUDE.md", "old_text": "a.local.json", "new_text": "a.json"}
    old, absent = partial(as_first_released, project), "-> File does not exist."
    twin = old(
        "missing-folder:.lint.yml", "open", "Grep .lint.yml -> Path does not exist: .lint.yml"
    )
    kept = old(
        "missing-file:.lint.yml",
        "open",
        f"Read /moved/.lint.yml {absent}",
        patch=draft,
        patch_drafted_at=stamp(9),
        skipped={"count": 2},
    )
    wrong = old(
        "missing-file:a.local.json",
        "open",
        f"Read {project.path}/a.local.json {absent}",
        patch=harmful,
        weight=1,
    )
    rejected = [
        old("missing-file:guess.py", "rejected", "cut short"),
        old("correction:forgot+changelog", "rejected", "you forgot the changelog"),
    ]
    misses(project, ".lint.yml")
    misses(project, "src/guess.py")
    said(project, *CHANGELOG)
    night(project)
    now = {finding["id"]: finding for finding in findings(project)}
    assert {key: each["status"] for key, each in now.items()} == {
        twin: "closed",
        kept: "open",
        wrong: "open",
    } | dict.fromkeys(rejected, "rejected")
    assert (now[kept]["patch"], now[kept]["skipped"], len(now[kept]["sessions"])) == (
        draft,
        {"count": 2},
        9,
    )
    assert "patch" not in now[wrong]


def test_two_old_findings_of_one_fault_both_stay_open_if_each_was_worked_on(project):
    project.commit({"CLAUDE.md": "See `.lint.yml`.\n"})
    quote = "Grep .lint.yml -> Path does not exist: .lint.yml"
    ids = {
        as_first_released(project, f"missing-{kind}:.lint.yml", "open", quote, skipped={"count": 1})
        for kind in ("file", "folder")
    }
    night(project)
    assert {each["id"]: each["status"] for each in findings(project)} == dict.fromkeys(ids, "open")
