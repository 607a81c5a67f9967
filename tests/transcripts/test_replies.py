import pytest

from omcd.transcripts.replies import admits_failure, closing_of, kinds_said_to_pass


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Redis or Postgres?", "request"),
        ("**Ready to push?**", "request"),
        ("\u3069\u3061\u3089\u3067\u3059\u304b\uff1f", "request"),
        ("Half is ported.\n\nShall I drop the old rows?\n\nThen I will do the rest.", "request"),
        ("Which store fits?\n\n1. Redis\n2. Postgres", "request"),
        ("Done.\n\n**What would you like to do next?**\n- **[S]** Ship\n- **[R]** Redo", "request"),
        ("What is the main goal?\n\n[A] Speed\n[B] Size", "request"),
        ("Two questions:\n\n1. Full names?\n\n2. All commits? There may be many.", "request"),
        ("Redis or Postgres? I lean to Redis.", "request"),
        ("Safe to drop the table?\n\nIt has three rows.", "request"),
        ("Done. Want me to add docs too? They are thin.", "offer"),
        ("Is it safe? Yes, the lock is held.", "offer"),
        ("What changed?\n\n- The index\n- The query", "statement"),
        ("I checked:\n- Is it locked?\n- Is it logged?\n\nBoth hold.", "statement"),
        ("I cannot go on without the staging key.", "request"),
        ("Please put it in .env and tell me to continue.", "request"),
        ("That is the plan. Want me to proceed?", "request"),
        ("Would you like me to drop them, or convert them?", "request"),
        ("Shall I also drop the table, or keep it?", "request"),
        ("I see no request here. What would you like me to do?", "request"),
        ("Done. What would you like me to do next?", "offer"),
        ("Done.\n\nIs there anything else you would like me to do?", "offer"),
        ("Done. Want me to add docs too?", "offer"),
        ("Done. Want me to push, or is there anything else?", "offer"),
        ("Why was it slow? The index was missing.", "offer"),
        ("Why was it slow?\n\nThe index was missing.", "statement"),
        ("Shall I?\n\nNo need.\n\nIt is fixed.\n\nAll tests pass.", "statement"),
        ("Done. Let me know if you want more.", "statement"),
        ('The dialog now says "Do you want to save?"\n\nDone.', "statement"),
        ("Use `a?.b` or https://x/?q\n\n```\nshall I?\n\nx?\n```", "statement"),
        ("", "statement"),
    ],
)
def test_how_a_reply_closes(text, expected):
    assert closing_of(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Unit tests pass, but 3 integration tests are still failing.", True),
        ("The build still fails on macOS.", True),
        ("I fixed the failing tests.", False),
        ("The tests were failing because of a typo.", False),
    ],
)
def test_whether_a_reply_admits_a_failure(text, expected):
    assert admits_failure(text) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The export is in. **Typecheck** is clean.", "lint"),
        ("No type errors. Now the docs.", "lint"),
        ("All 40 tests pass with 0 failures, and the build succeeds.", "build tests"),
        ("All green. I also tidied the error messages.", "build lint tests"),
        ("Clean.", "build lint tests"),
        ("Done.", ""),
        ("The tests should pass now.", ""),
        ("Let me check that the tests pass.", ""),
        ("The tests don't pass.", ""),
        ("Now I clean up the tests.", ""),
        ("Lint is clean. Two tests fail.", ""),
        ("Typecheck passes, with no new errors.", ""),
    ],
)
def test_which_checks_a_reply_says_have_passed(text, expected):
    assert sorted(kinds_said_to_pass(text)) == expected.split()
