"""What `reflect said` and `reflect failed` give a model to read."""

import uuid
from functools import partial

import pytest

from omcd.reflect.ingest.sentences import sentences_in
from omcd.transcripts.entries import error_line
from tests.reflect.test_lessons import ran, said
from tests.support.records import failure, prompt, reply, success
from tests.support.reflecting import night, reflect, sessions_with, teach
from tests.support.world import DAY, KEY, stamp, write_settings

LOG = "2026-01-02 10:00:01 INFO the server has started\n  at run (app.js:3:1)\n$ make all\n"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Fix it, e.g. with a lock. Then push!", ["Fix it, e.g. with a lock.", "Then push!"]),
        ("请修复测试。完成后更新版本号。", ["请修复测试。", "完成后更新版本号。"]),
        ("обнови версию чарта", ["обнови версию чарта"]),
        (
            "Rules:\n- bump the version\n2. run `make docs`",
            ["Rules:", "bump the version", "run `make docs`"],
        ),
        ("update docs/api.md and src/a/b.py", ["update docs/api.md and src/a/b.py"]),
        (f"why this?\n{LOG}and tell QA", ["why this?", "and tell QA"]),
        ("see below\n```\nsome words in a block\n```\nand tell QA", ["see below", "and tell QA"]),
        ("Yes, go ahead. Thanks! ok 👍", []),
        ("commit", ["commit"]),
    ],
)
def test_the_sentences_of_a_message(message, expected):
    assert [each.text for each in sentences_in(message)] == expected


def listed(project, what="said"):
    night(project)
    return {row["text"]: row for row in reflect(project, what, "--json").records}


@pytest.mark.parametrize("between", ["\n", " ", ", "])
def test_a_request_at_the_end_of_a_long_opening_is_listed(project, between):
    stop = "" if between == ", " else "."
    task = between.join(f"Step {n} moves the rows of another table{stop}" for n in range(120))
    project.transcript(
        [prompt(f"{task}{between}Tell QA when done."), *(reply("Ok") for _ in "abcd")]
    )
    texts = list(listed(project))
    assert (texts[-1].endswith("Tell QA when done."), len(texts) <= 20) == (True, True)


def test_what_stands_deep_in_a_message_is_listed_once_it_comes_back(project):
    def filler():
        return " ".join(f"Rename it to {uuid.uuid4().hex[:12]} now." for _ in range(12))

    for is_listed in (False, True):
        said(project, f"{filler()} Tell QA. {filler()}")
        assert ("Tell QA." in listed(project)) is is_listed


def test_a_sentence_is_listed_once_with_its_sessions_and_no_secret_or_control_code(project):
    sessions = sessions_with(project, 2, lambda: [prompt("Tell QA!"), prompt("tell  qa")])
    said(project, f"log in with the key {KEY} \x1b[2J please")
    rows = listed(project)
    assert sorted(rows["Tell QA!"]["sessions"]) == sorted(sessions)
    shown = reflect(project, "said").out
    assert (shown.lower().count("tell qa"), KEY in shown, "\x1b" in shown) == (1, False, False)


def test_past_the_limit_the_oldest_go_and_it_says_so(project):
    write_settings("[reflect]\nsaid_bytes = 4096")
    for age in range(30):
        said(project, f"Number {age} is {'very ' * 40}long", minutes=10 + age)
    texts = " ".join(listed(project))
    assert ("Number 0 " in texts, "Number 29 " in texts) == (True, False)
    assert "older sentences" in reflect(project, "said").out


def test_the_pages_hold_each_line_once_and_fit_in_a_tools_output(project):
    sessions_with(
        project, 9, lambda: [prompt(f"{uuid.uuid4().hex[:12]} {'so ' * 99}") for _ in range(11)]
    )
    night(project)
    pages = [reflect(project, "said", "--page", number).out for number in "12"]
    assert ("Page 2 of 2." in pages[1], len(pages[0]) < 30_000) == (True, True)
    whole = reflect(project, "said").out.splitlines()[:-1]
    assert [line for page in pages for line in page.splitlines()[:-1]] == whole
    assert "2 pages" in reflect(project, "said", "--page", "3").refusal


def test_before_any_run_it_says_what_to_do(project):
    assert "run omcd reflect run" in reflect(project, "said").refusal


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Exit code 1\nWelcome!\nLast failed login: today\nbake: not found", "bake: not found"),
        ("Exit code 1\nAuthorized use only\nthe oven is cold", "the oven is cold"),
        (
            (
                'Exit code 1\nTraceback (most recent call last):\n File "errors.py"\n'
                " raise KeyError(a)\nKeyError: 1"
            ),
            "KeyError: 1",
        ),
        (
            "Exit code 2\nwarning: cannot cache\n[lint] a.go:3:1: unused\nfailed",
            "[lint] a.go:3:1: unused",
        ),
        (
            "Exit code 1\n" + "compiling\n" * 900 + "\x1b[31merror: no linker\nbye",
            "error: no linker",
        ),
        ("Exit code 1", "Exit code 1"),
    ],
)
def test_the_line_that_names_an_error(output, expected):
    assert error_line(output) == expected


def fails(command, error="it went wrong"):
    return failure(f"Exit code 1\n{error}", command=command)


@pytest.mark.parametrize(
    ("command", "then", "expected"),
    [
        ("pip install .[dev]", ["pip install '.[dev]'"], "pip install '.[dev]'"),
        ("terraform plan", ["ls", "tofu plan"], "tofu plan"),
        ("npm run biuld", ["npm run build"], "npm run build"),
        ("just vet", ["just gen", "just vet"], "just gen, and then the same"),
        ("just vet", ["just vet"], None),
        ("just vet", ["just vet | tail"], None),
        ("just vet", ["just vet --help"], None),
        ("./steps.sh one", ["./steps.sh clean"], None),
        ("terraform plan", ["a", "b", "c", "tofu plan"], None),
        ("terraform plan", ["EDIT", "tofu plan"], None),
    ],
)
def test_what_worked_next(project, command, then, expected):
    steps = (success("Edit", file_path="a") if each == "EDIT" else ran(each) for each in then)
    records = [*fails(command), *(record for step in steps for record in step)]
    sessions_with(project, 1, lambda: records)
    [row] = listed(project, "failed").values()
    assert (row["command"], row["next"]) == (command, expected)


def test_failures_that_are_alike_are_listed_once_and_what_did_not_fail_is_not(project):
    def calls():
        return [
            *fails(f'bake "{uuid.uuid4()}"', f"error: oven {uuid.uuid4().int % 99} is cold"),
            *failure("Sibling tool call errored", command="make"),
            *failure("No match.\nString: return Error: 1", "Edit", file_path="a"),
            *ran("serve 2>&1 | tail", "ImportError: no yeast"),
            *ran("cat log | tail", "Error: of last week"),
        ]

    sessions_with(project, 3, calls)
    rows = list(listed(project, "failed").values())
    assert [(row["text"][:11], len(row["sessions"])) for row in rows] == [
        ("error: oven", 3),
        ("No match.", 3),
        ("ImportError", 3),
    ]
    assert rows[0]["command"].startswith('bake "')


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "These paths are ignored:\nbuild\nhint: Use -f to add them.",
            "These paths are ignored: build",
        ),
        ("too many arguments\nusage: bake [flags]\n  -h  help", "too many arguments"),
        ("usage: bake [-h]\nbake: error: no oven", "bake: error: no oven"),
        ("usage: bake [flags]", "usage: bake [flags]"),
        ("no oven\nTry 'bake --help' for more information.", "no oven"),
        ("no oven\nmake: *** [Makefile:3: bread] Error 1", "no oven"),
        ("no oven\nerror Command failed with exit code 1.\ninfo Visit the site", "no oven"),
        ("no oven\n\nA new release of bake is available\nhttps://example.invalid", "no oven"),
        ("/home/me/.zshrc:3: command not found: compdef\nno oven", "no oven"),
    ],
)
def test_a_hint_or_a_usage_does_not_take_the_place_of_the_error(project, output, expected):
    sessions_with(project, 1, lambda: fails("bake", output))
    assert list(listed(project, "failed")) == [expected]


def test_calls_that_share_only_an_exit_code_are_listed_apart_with_their_dates(project):
    for minutes, command in ((3 * DAY, "rg yeast"), (DAY, "rg yeast"), (2 * DAY, "test -d oven")):
        sessions_with(project, 1, partial(fails, command, ""), minutes)
    night(project)
    rows = reflect(project, "failed", "--json").records
    assert {row["command"]: row["last_seen"][:10] for row in rows} == {
        "rg yeast": stamp(DAY)[:10],
        "test -d oven": stamp(2 * DAY)[:10],
    }


def test_a_long_command_leaves_room_for_its_error_in_a_quote(project):
    sessions_with(project, 3, lambda: fails(f"bake {'loaf ' * 99}", "error: no oven"))
    answer = {"title": "No oven", "ids": [listed(project, "failed")["error: no oven"]["id"]]}
    assert teach(project, answer).records[0]["evidence"][0].endswith("-> error: no oven")
