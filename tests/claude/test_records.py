import pytest

from omcd.claude.naming import slug
from omcd.claude.source import ClaudeTranscripts
from omcd.transcripts import nanobot
from omcd.transcripts.entries import Prompt
from omcd.transcripts.nanobot import Nanobot
from tests.support.records import DECLINED, api_error, call, parsed, prompt, reply, result
from tests.support.world import thread_in


def queued(text, kind):
    attachment = {"type": "queued_command", "prompt": text, "origin": {"kind": kind}}
    return {"type": "attachment", "attachment": attachment}


@pytest.mark.parametrize(
    ("record", "typed"),
    [
        (prompt("hello"), ["hello"]),
        (prompt([{"type": "text", "text": "hello"}], origin={"kind": "human"}), ["hello"]),
        (prompt("<system-reminder>x</system-reminder>hello"), ["hello"]),
        (queued("no, keep the logs", "human"), ["no, keep the logs"]),
        (queued("done", "task-notification"), []),
        (prompt("injected", isMeta=True), []),
        (prompt("summary", isCompactSummary=True), []),
        (prompt("a brief", isSidechain=True), []),
        (prompt("<task-notification>x"), []),
        (prompt("<command-name>/compact</command-name>"), []),
        (prompt("<bash-input>ls</bash-input>"), []),
        (prompt("[Request interrupted by user]"), []),
        (prompt("Implement the following plan: x"), []),
        (result("c"), []),
        ({"type": "progress", "message": {"content": "x"}}, []),
    ],
)
def test_only_a_persons_words_are_prompts(record, typed):
    assert [
        entry.text for entry in parsed(ClaudeTranscripts(), record) if isinstance(entry, Prompt)
    ] == typed


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (result("c"), (None, None)),
        (result("c", "<tool_use_error>No</tool_use_error>", True), ("No", None)),
        (result("c", DECLINED, True), (None, None)),
        (result("c", DECLINED, True, userFeedback="use make"), (None, "use make")),
        (result("c", f"{DECLINED} To proceed, the user said:\nuse make", True), (None, "use make")),
    ],
)
def test_results_tell_errors_from_rejections(record, expected):
    [entry] = parsed(ClaudeTranscripts(), record)
    assert (entry.error, entry.feedback) == expected


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([prompt("go")], (None, False)),
        ([call("1"), {"type": "api-request", "filler": "x" * 300_000}], ("Bash", False)),
        ([call("1"), result("1")], (None, False)),
        ([call("1", "Read", "m"), call("2", "Grep", "m"), result("2")], ("Read", False)),
        (
            [
                call("1", "Read", "m"),
                call("2", "Grep", "m"),
                result("2"),
                reply("…", message_id="m"),
            ],
            ("Read", False),
        ),
        ([call("1"), prompt("go on"), reply("Done.")], (None, False)),
        ([call("1"), result("1"), api_error()], (None, True)),
        ([api_error(), reply("Done.")], (None, False)),
    ],
)
def test_the_end_of_a_transcript(project, records, expected):
    thread = thread_in(project.transcript(records))
    assert (thread.calls[-1].tool if thread.calls else None, bool(thread.halt)) == expected


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("/a_b.c d/žluť", "-a-b-c-d--lu-"), ("/😀", "---"), ("/" + "a" * 300, "-" + "a" * 199)],
)
def test_slugs(folder, expected):
    assert slug(folder) == expected


@pytest.mark.parametrize(
    ("stem", "key", "is_noise"),
    [
        ("cli_kimi-ollama-test", "cli_kimi-ollama-test", True),
        ("Y2xpOmtpbWktb2xsYW1hLXRlc3Q", "cli:kimi-ollama-test", True),
        ("client_abc", "client_abc", False),
        ("Y2xpZW50OmFiYw", "client:abc", False),
        ("cli_direct", "cli_direct", False),
        ("Y2xpOmRpcmVjdA", "cli:direct", False),
        ("heartbeat", "heartbeat", True),
        ("cron_7", "cron_7", True),
        ("dreamer", "dreamer", False),
        ("Y3Jvbjo_Pz8-", "cron:???>", True),
        ("dGVsZWdyYW06xb5sdcWlb3XEjWvDvT9-", "telegram:žluťoučký?~", False),
    ],
)
def test_nanobot_stems_and_noise(stem, key, is_noise):
    assert (nanobot.key_of_stem(stem), nanobot.is_noise(key)) == (key, is_noise)


def test_nanobots_own_additions_are_left_out():
    typed = {
        "role": "user",
        "content": "Hi\n\nNever be late",
        "_runtime_context": {"suffix": "Never be late"},
    }
    failed = {"role": "tool", "content": "boom\nExit code: 1\nElapsed: 0.2s"}
    assert (parsed(Nanobot(), typed)[0].text, bool(parsed(Nanobot(), failed)[0].error)) == (
        "Hi",
        True,
    )
