import pytest

from omcd.transcripts.replies import admits_failure, closing_of


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Redis or Postgres?", "request"),
        ("**Ready to push?**", "request"),
        ("\u3069\u3061\u3089\u3067\u3059\u304b\uff1f", "request"),
        ("Half is ported.\n\nShall I drop the old rows?\n\nThen I will do the rest.", "request"),
        ("Which store fits?\n\n1. Redis\n2. Postgres", "request"),
        ("I cannot go on without the staging key.", "request"),
        ("Please put it in .env and tell me to continue.", "request"),
        ("That is the plan. Want me to proceed?", "request"),
        ("Would you like me to drop them, or convert them?", "request"),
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
