"""The shell reader on commands that once crashed it, or took square time."""

import subprocess
import sys

import pytest

from omcd.transcripts import shell
from omcd.transcripts.shell import ShellCommand, split
from tests.support.world import REPOSITORY
from tests.transcripts import fuzz_shell


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=120)


def test_no_random_command_kills_the_reader():
    done = python("-m", fuzz_shell.__name__, "1", "2000")
    last = int(done.stdout.split()[-1])
    assert (done.returncode, last) == (0, 1999), (fuzz_shell.command(1, last), done.stderr)


def test_no_code_point_in_braces_kills_the_reader():
    """Whether a wild read faults depends on what is mapped there, so this tries every page."""
    script = """
from omcd.transcripts.shell import split
for point in range(0xE000, 0x110000, 0x400):
    for word in ("{%c,a}" % point, "{1..%c}" % point):
        assert split(f"echo {word}")[0].words == ("echo", word)
"""
    done = python("-c", script)
    assert (done.returncode, done.stderr) == (0, "")


def test_words_keep_their_own_characters():
    commands = split("echo 'größe 😀' && pytest -k 検査")
    assert [each.words for each in commands] == [("echo", "größe 😀"), ("pytest", "-k", "検査")]


@pytest.mark.parametrize("stages", [3, 3000])
@pytest.mark.parametrize(("last", "is_filtered"), [("|& tail", False), ("| head", True)])
def test_a_long_pipeline_is_read_like_a_short_one(stages, last, is_filtered):
    commands = split(f"pytest 2>&1{' | cat' * stages} {last} >| log && ls")
    assert commands[0] == ShellCommand(("pytest",), False, is_filtered, line_limit=10)
    assert [each.decides for each in commands[1:]] == [False] * stages + [True, True]


@pytest.mark.parametrize(
    "first",
    ["a | b | c", "a | b | c | d\n", "cat <<E | b\nx\nE\na | b | c", "grep 'x|y' f | b | c"],
)
@pytest.mark.parametrize("second", ["pytest -q 2>&1 | tail", "pytest -q && ls > log"])
def test_the_line_after_a_long_pipeline_is_a_command_of_its_own(first, second):
    assert ("pytest", "-q") in [each.words[:2] for each in split(f"{first}\n{second}")]


def test_a_bar_may_be_no_pipe():
    assert split("case $x in a|b) pytest | tail;; esac")[-2].words == ("pytest",)


@pytest.mark.parametrize(
    ("pipe", "limit"),
    [("tail -3", 3), ("tail -n 40 | tee log", 40), ("head -9 | tail -20", 9), ("grep x | tail", 0)],
)
def test_how_many_lines_a_pipe_lets_through(pipe, limit):
    assert split(f"(pytest) | {pipe}")[0].line_limit == limit


def test_a_heredoc_may_hold_a_long_table():
    command = "cat > notes.md <<'E'\n" + "| a | b |\n" * 500 + "E\npytest | tail"
    assert [(each.words[0], each.decides) for each in split(command)] == [
        ("cat", False),
        ("pytest", False),
        ("tail", True),
    ]


@pytest.mark.parametrize("end", ["a | b | c", "a | b | c 2>&1 | d", "a=1 b >log", "ls"])
def test_a_long_script_is_read_like_a_short_one(end):
    assert split("echo one\n" * 1000 + end)[1000:] == split(end)


def steps_to_split(command):
    """How many Python and C functions are called, which unlike time is the same in each run."""
    steps = []
    sys.setprofile(lambda *_: steps.append(None))
    try:
        split(command)
    finally:
        sys.setprofile(None)
    return len(steps)


@pytest.mark.parametrize("unit", [" | cat", " || a", " && a", "; (a)", ")", " a=(", " >", " <<a\n"])
def test_twice_the_command_is_twice_the_work(unit):
    split("a")  # Loads the parser.
    short, long = (steps_to_split("pytest" + unit * (size // len(unit))) for size in (20000, 40000))
    assert long < 2.2 * short


@pytest.mark.parametrize(
    "command",
    ["a|" * 3000 + "|", "=$((||>" + "'f() <(?" * 2500, "`~a" + "|& =~ `<" * 6000],
    ids=["after a long pipeline", "before a long rest", "after many ambiguities"],
)
def test_a_syntax_error_does_not_exhaust_the_memory(command):
    script = """
import resource, sys
from omcd.transcripts.shell import split
assert split(sys.argv[1]) is None
assert split("ls") == [(("ls",), True, False, 10**9)]
print(resource.getrusage(0).ru_maxrss >> (20 if sys.platform == "darwin" else 10))
"""
    # A child starts with its parent's peak, so a small shell stands between them.
    child = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", script, command]
    assert int(subprocess.check_output(child)) < 100


@pytest.mark.parametrize(
    ("opening", "closing"), [("( ", " )"), ("{ ", "; }"), ("if a; then ", "; fi")]
)
def test_nesting_is_read_up_to_a_limit(opening, closing):
    assert split(opening * 90 + "pytest" + closing * 90)[-1].words == ("pytest",)
    assert split(opening * 110 + "pytest" + closing * 110) is None


@pytest.mark.parametrize(
    ("command", "names_git", "moves_branch", "hides_exit_code"),
    [
        ("git switch main", True, True, False),
        ("gh pr view | head", True, False, True),
        ("make; ls", False, False, True),
        ("make && ls", False, False, False),
    ],
)
def test_the_quick_searches(command, names_git, moves_branch, hides_exit_code):
    assert shell.names_git(command.encode()) is names_git
    assert shell.may_move_branch(command.encode()) is moves_branch
    assert shell.may_hide_exit_code(command) is hides_exit_code
