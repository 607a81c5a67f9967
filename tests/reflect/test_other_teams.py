"""Lessons in words that no list has, patches that fit their file, and the model across nights."""

import json
import re
import uuid

import pytest

from tests.reflect.test_lessons import applied, opened, ran, said
from tests.support.commands import omcd
from tests.support.records import conversation, failure, prompt, reply, success
from tests.support.reflecting import (
    answer,
    fake_claude,
    findings,
    night,
    open_finding,
    reflect,
    sessions_with,
)
from tests.support.world import claude_home, jsonl, stamp, write

RULES = {"CLAUDE.md": "# Rules\n\n- Be brief.\n"}
CHANGELOG = ["update the changelog too"] * 3


def fails(command, error="it went wrong"):
    return failure(f"Exit code 1\n{error}", command=command)


def edit():
    return success("Edit", file_path="a")


NEXT = {
    "a step": (
        lambda: [*fails("just vet"), *ran("git diff"), *ran("just gen"), *ran("just vet")],
        "Run `just gen` before `just vet`",
    ),
    "a step that is a script": (
        lambda: [*fails("npm run db:check"), *ran("npm run db:sync"), *ran("npm run db:check")],
        "Run `npm run db:sync` before `npm run db:check`",
    ),
    "a step behind an option": (
        lambda: [*fails("python -m vet"), *ran("python -m gen --all"), *ran("python -m vet")],
        "Run `python -m gen --all` before `python -m vet`",
    ),
    "a step that is no line of text": (
        lambda: [*fails("just vet"), *ran("node -e 'a(`b`)\nc()'"), *ran("just vet")],
        None,
    ),
    "long commands that only begin alike": (
        lambda: [
            *fails(f"ask -q '{'x ' * 300}a'"),
            *ran("whoami"),
            *ran(f"ask -q '{'x ' * 300}b'"),
        ],
        None,
    ),
    "the work put aside": (
        lambda: [*fails("just vet"), *ran("git stash && just vet; git stash pop")],
        None,
    ),
    "a folder": (
        lambda: [*fails("make", "No targets specified and no makefile"), *ran("cd web && make")],
        "Run `make` in `web/`",
    ),
    "a folder that is only looked at": (
        lambda: fails("cd ../notes && git status", "fatal: not a git repository"),
        None,
    ),
    "a complaint in a diff": (lambda: ran("git diff --all", "+# unknown flag: --all"), None),
    "a second try": (lambda: [*fails("just vet"), *ran("sleep 9"), *ran("just vet")], None),
    "an edit": (lambda: [*fails("just vet"), *edit(), *ran("just gen"), *ran("just vet")], None),
    "two steps": (
        lambda: [*fails("just vet"), *ran("just a"), *ran("just b"), *ran("just vet")],
        None,
    ),
    "a red test": (lambda: [*fails("go test -race", "--- FAIL: TestX"), *ran("go test")], None),
    "a throwaway program": (lambda: [*fails("/tmp/try --hot"), *ran("/tmp/try")], None),
    "a check passed over": (lambda: [*fails("git commit"), *ran("git commit --no-verify")], None),
}


@pytest.mark.parametrize("name", NEXT)
def test_what_happened_next(project, name):
    records, rule = NEXT[name]
    project.commit(RULES | {"web/Makefile": ""})
    sessions_with(project, 3, records)
    found = opened(project)
    assert rule in applied(project, *found) if rule else found == []


@pytest.mark.parametrize(
    ("failed", "worked", "title"),
    [
        ("bake all --hot", "bake all", "`bake all` fails with `--hot`"),
        ("node bin/a.js --hot", "node bin/a.js", "`node bin/a.js` fails with `--hot`"),
        ("tidy --check", "tidy --write", "`tidy` fails with `--check`; `--write` works"),
    ],
)
def test_an_option_may_be_a_check_that_did_its_job_so_no_rule_drops_it(
    project, failed, worked, title
):
    project.commit(RULES)
    sessions_with(project, 3, lambda: [*fails(failed), *ran(worked)])
    [finding] = opened(project)
    assert (finding["title"], "patch" in finding) == (title, False)


def test_one_program_is_one_however_it_is_called(project):
    for form in ("sed", "/usr/bin/sed", "command sed"):
        sessions_with(project, 1, lambda f=form: fails(f"{f} -z p", "sed: illegal option -- z"))
    assert [len(finding["sessions"]) for finding in opened(project)] == [3]


def test_a_hooks_block_of_any_tool(project):
    for name in "abc":
        error = f"PreToolUse:Edit hook error: [guard]: gen/{name}.go is generated."
        sessions_with(project, 1, lambda e=error: failure(e, "Edit", file_path="x"))
    [finding] = opened(project)
    assert finding["title"].startswith("A hook blocks Edit: gen/")


def test_a_glob_that_stands_for_files_is_not_to_be_quoted(project):
    sessions_with(
        project, 3, lambda: fails("ls -l out/*.log", "zsh:1: no matches found: out/*.log")
    )
    [finding] = opened(project)
    assert "patch" not in finding


@pytest.mark.parametrize("as_json", [False, True])
def test_codexs_commands_in_a_script(project, home, as_json):
    project.commit({"AGENTS.md": "# Rules\n"})
    for number in range(3):
        rows = [("session_meta", {"id": f"s{number}", "cwd": str(project.path)})]
        rows += [
            ("event_msg", {"type": "user_message", "message": uuid.uuid4().hex}) for _ in range(4)
        ]
        for command, code, text in (
            ("yarn up", 127, "zsh:1: command not found: yarn"),
            ("pnpm up", 0, ""),
        ):
            key, script = uuid.uuid4().hex, f'await tools.exec_command({{cmd: "{command}"}})'
            shown = json.dumps({"exit_code": code, "output": text}) if as_json else text
            output = [{"text": "Script completed\nOutput:\n"}, {"text": shown}]
            rows += [
                (
                    "response_item",
                    {"type": "custom_tool_call", "call_id": key, "name": "exec", "input": script},
                ),
                (
                    "response_item",
                    {"type": "custom_tool_call_output", "call_id": key, "output": output},
                ),
            ]
        lines = [{"timestamp": stamp(9), "type": kind, "payload": body} for kind, body in rows]
        write(home / f".codex/sessions/rollout-{number}.jsonl", jsonl(lines))
    assert "Run `pnpm`, not `yarn`" in applied(project, *opened(project), "AGENTS.md")


@pytest.mark.parametrize(
    ("text", "fields", "counts"),
    [
        (
            "<command-name>/ship</command-name><command-args>update the changelog</command-args>",
            {},
            True,
        ),
        ("<robot>update the changelog</robot>", {}, False),
        ("update the changelog", {"entrypoint": "sdk-cli"}, False),
    ],
)
def test_whose_words_count(project, text, fields, counts):
    for number in range(3):
        records = [record | fields for record in conversation(prompt(text))]
        project.transcript(records, 10 + number, str(uuid.uuid4()))
    assert bool(opened(project)) == counts


@pytest.mark.parametrize(("tasks", "counts"), [("abc", True), ("aaa", False)])
def test_an_opening_counts_if_it_is_added_to_unlike_tasks(project, tasks, counts):
    for task in tasks:
        records = [prompt(f"Port {task}. Update the changelog too."), reply("Ok."), *conversation()]
        project.transcript(records, 10, str(uuid.uuid4()))
        found = opened(project)
    assert bool(found) == counts


@pytest.mark.parametrize(
    ("before", "after"), [("", "Be brief."), ("# On `box`\n", "`box` is safe.")]
)
def test_the_line_that_causes_it_is_amended(project, before, after):
    project.commit({"CLAUDE.md": f"{before}Put `box` before each command.\n\n{after}\n"})
    sessions_with(
        project, 3, lambda: [*fails("box go vet", "unknown command 'go'"), *ran("go vet")]
    )
    assert "each command. Run `go` without `box`.\n" in applied(project, *opened(project))


def test_what_the_users_own_instructions_say_is_not_drafted(project):
    write(claude_home() / "CLAUDE.md", "Always update the changelog.")
    said(project, *CHANGELOG)
    [finding] = opened(project)
    assert ("patch" in finding, "your own CLAUDE.md" in finding["title"]) == (False, True)


@pytest.mark.parametrize("order", [1, -1])
def test_patches_apply_in_any_order_and_follow_the_teams_subjects(project, order):
    project.commit(
        {"CLAUDE.md": "# A\n\nSame.\n\n---\n\n# Rules\n\nHosts:\n- db\n\nSame.\n\n---\n"}
    )
    for number in range(3):
        project.git("commit", "--allow-empty", "--message", f"fix(api): part {number}")
    said(project, *CHANGELOG, *["open a draft PR"] * 3)
    *_, text = (applied(project, finding) for finding in opened(project)[::order])
    assert ("drafts" in text, "changelog" in text, "Hosts:\n- db\n\n" in text) == (True, True, True)
    assert project.git("log", "-1", "--format=%s").startswith("docs: add ")


def test_a_file_that_git_ignores_is_patched_and_can_be_put_back(project):
    project.commit({".gitignore": "CLAUDE.md\n"})
    path, head = write(project.path / "CLAUDE.md", "# Mine\n"), project.git("rev-parse", "HEAD")
    said(project, *CHANGELOG)
    [finding] = opened(project)
    backup = re.search(r"\$ cp (\S+)", reflect(project, "apply", finding["id"]).out)[1]
    assert ("changelog" in path.read_text(), project.git("rev-parse", "HEAD")) == (True, head)
    assert (project.path / backup).read_text() == "# Mine\n"


def test_evidence_shows_its_date_and_session(project):
    shown = " ".join(reflect(project, "show", open_finding(project)).out.split())
    assert re.search(r"directory \(\w{3} \d\d, [0-9a-f]{8}\)", shown)


def test_the_model_sees_earlier_nights_and_what_worked_and_no_unrelated_skill(project, home):
    project.commit(RULES | {".claude/skills/plots/SKILL.md": "Walruses"})
    fake_claude(answer())
    said(project, "tell the channel when done")
    night(project)
    sessions_with(project, 1, lambda: [*fails("bake all --hot"), *ran("bake all -w")])
    night(project)
    request = (home / "requests").read_text().splitlines()[-1]
    parts = ("tell the channel", "NEXT: bake all -w", "Be brief", "Walruses")
    assert [part in request for part in parts] == [True, True, True, False]


def test_the_model_may_dispute_a_finding_but_not_close_it(project):
    said(project, *CHANGELOG)
    disputed = {"finding": opened(project)[0]["id"], "why": "A bot does."}
    dispute = {"findings": [], "disputes": [disputed]}
    fake_claude(f"echo '{json.dumps({'is_error': False, 'structured_output': dispute})}'")
    night(project)
    [finding] = findings(project)
    assert (finding["status"], "A bot does." in reflect(project, "show", finding["id"]).out) == (
        "open",
        True,
    )


def test_each_command_in_the_skill_exists():
    commands = re.findall(
        r"`[^`]*omcd (reflect[^`]*)`", omcd("reflect", "skill", "install", "--print").out
    )
    assert len(commands) > 5
    for words in map(str.split, commands):
        usage = omcd(*(word for word in words if word.islower() and word[0] != "-"), "--help")
        assert (usage.code, [w for w in words if w[0] == "-" and w not in usage.out]) == (0, [])
    assert not claude_home().exists()


def test_the_skill_never_takes_the_place_of_another_file():
    path = claude_home() / "skills" / "omcd-reflect" / "SKILL.md"
    for command in ("install", "install", "uninstall"):
        assert (omcd("reflect", "skill", command).code, path.exists()) == (0, command == "install")
    write(path, "Mine")
    for command in ("install", "uninstall"):
        assert "not omcd's" in omcd("reflect", "skill", command).refusal
    assert path.read_text() == "Mine"
    path.unlink()
    path.symlink_to("kept-with-my-dotfiles.md")
    assert "not omcd's" in omcd("reflect", "skill", "install").refusal


def test_three_sessions_open_a_request_only_if_their_words_are_alike(project):
    said(project, "the build is broken", "fix the lint", "tests are failing")
    assert opened(project) == []
    said(project, "ci is red")
    assert len(opened(project)) == 1


def test_a_request_that_comes_after_the_turn_is_drafted_as_a_slash_command(project):
    project.commit(RULES)
    said(project, *["address the review comments"] * 3)
    [finding] = opened(project)
    assert finding["patch"]["file"] == ".claude/commands/review-comments.md"
    write(project.path / finding["patch"]["file"], "Mine.")
    assert opened(project) == []


@pytest.mark.parametrize(
    ("text", "is_correction"),
    [
        ("no problem, go ahead", False),
        ("no idea, you choose", False),
        ("don't worry, go ahead", False),
        ("I don't know, you decide please", False),
        ("never mind, carry on then", False),
        ("not sure, pick whichever seems best", False),
        ("actually that looks great, ship away", False),
        ("no, use spaces for indents", True),
        ("spaces for indents, not tabs", True),
        ("please don't touch the lock file", True),
    ],
)
def test_an_answer_that_only_sounds_like_a_correction_is_none(project, text, is_correction):
    said(project, *[text] * 3)
    assert len(opened(project)) == is_correction


@pytest.mark.parametrize(("removed", "expected"), [(60, 1), (1, 0), (None, 0)])
def test_guesses_in_a_folder_are_one_lesson_only_if_it_was_gone_by_then(
    project, monkeypatch, removed, expected
):
    monkeypatch.setenv("GIT_COMMITTER_DATE", stamp(900))
    project.commit(RULES)
    project.git("switch", "--quiet", "--create", "old")
    project.commit({"legacy/a.rb": ""})
    if removed:
        monkeypatch.setenv("GIT_COMMITTER_DATE", stamp(removed))
        project.git("rm", "-rq", "legacy")
        project.git("commit", "--quiet", "--message", "Remove it")
    project.git("switch", "--quiet", "main")

    def guess():
        path = project.path / "legacy" / f"{uuid.uuid4()}.rb"
        return failure("File does not exist.", "Read", file_path=str(path))

    sessions_with(project, 3, guess)
    assert len(opened(project)) == expected


def test_one_call_by_its_full_path_shows_that_a_program_is_there(project):
    def records():
        return fails("go vet", "zsh: command not found: go")

    sessions_with(project, 2, records)
    sessions_with(project, 1, lambda: [*records(), *ran("/opt/go/bin/go vet")])
    [finding] = opened(project)
    assert finding["title"] == "`go` is not on the PATH; `/opt/go/bin/go` works"
    assert "patch" not in finding


@pytest.mark.parametrize(
    ("command", "then", "works"),
    [
        ("go vet", ["export PATH=$PATH:/opt/go/bin && go vet"], "/opt/go/bin/go"),
        ("go vet", ['"$HOME/sdk/go" version'], "$HOME/sdk/go"),
        ("go vet", ["which go", "ls /opt", "ls /opt/go", "/opt/go/go vet"], "/opt/go/go"),
        ("go vet", ["ls /opt/go; go vet || true"], None),
        ("go vet", ["/gone/go vet 2>&1 | tail"], None),
        ("pytest tests", ["ls tests", "uv run pytest tests"], "uv run pytest"),
        ("pytest", ["pip install pytest"], None),
    ],
)
def test_only_what_ran_a_missing_program_is_said_to_work(project, command, then, works):
    def records():
        calls = fails(command, f"zsh: command not found: {command.split()[0]}")
        for each in then:
            calls += ran(each, "/gone/go: No such file or directory" if "gone" in each else "ok")
        return calls

    sessions_with(project, 3, records)
    [finding] = opened(project)
    assert finding["title"].partition("; ")[2] == (f"`{works}` works" if works else "")


def test_what_a_shells_startup_file_lacks_is_no_finding(project):
    output = "/home/me/.zshrc:3: command not found: compdef\nno oven"
    sessions_with(project, 3, lambda: fails("bake", output))
    assert opened(project) == []
