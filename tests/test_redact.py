import json

import pytest

from omcd.redact import find_secrets, redact, secret_kind
from tests.support.world import KEY, A

BODY = "a1B2c3D4e5" * 4


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"use {KEY} now", "anthropic_key"),
        (f"sk-proj-{BODY}", "api_key"),
        (f"ghp_{BODY}", "github_token"),
        (f"github_pat_{BODY}", "github_token"),
        (f"glpat-{BODY}", "gitlab_token"),
        ("AKIA" + "A1B2" * 4, "aws_key"),
        (f"AIza{BODY}", "google_key"),
        (f"xoxb-{BODY}", "slack_token"),
        (f"sk_live_{BODY}", "stripe_key"),
        (f"npm_{BODY}", "npm_token"),
        (f"eyJ{BODY}.eyJ{BODY}.{BODY}", "jwt"),
        (f"curl -H 'Authorization: Bearer {BODY}'", "authorization"),
        (f"postgres://me:{BODY}@db/shop", "url_password"),
        (f"export DB_PASSWORD={BODY}", "password"),
        (json.dumps(json.dumps({"api_key": BODY})), "password"),
        (f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{BODY}\n", "private_key"),
    ],
)
def test_a_credential_is_found_and_removed(text, kind):
    cleaned = redact(text)
    assert secret_kind(text) == kind
    assert not any(piece in cleaned for piece in ("a1B2c3", "Zx9Zx9", "A1B2A1"))
    assert (redact(cleaned), secret_kind(cleaned)) == (cleaned, None)


@pytest.mark.parametrize(
    "text",
    [
        A,
        "ab" * 32,
        f'"token": "{A}"',
        "task-management-for-the-whole-team-2026",
        "sk-learn-is-a-library-for-machine-learning",
        "Authorization: Bearer $TOKEN",
        "the bearer responsibilities",
        "https://example.com:8080/a@b",
        "password = read_password2(prompt)",
        "input_tokens: 1234567890",
    ],
)
def test_harmless_text_is_left_alone(text):
    assert redact(text) == text


def test_a_secret_is_located_by_its_key():
    assert list(find_secrets({"a": [{"prompt": KEY}], "nonce": A})) == [
        ("a[0].prompt", "anthropic_key")
    ]
