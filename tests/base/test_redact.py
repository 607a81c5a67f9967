import json

import pytest

from omcd.base.redact import find_secrets, redact, redact_eagerly, secret_kind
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


@pytest.mark.parametrize(
    "text",
    [
        "mysql -uroot -pHUSH shop",
        "mysqldump -u root --password=HUSH shop",
        "sshpass -p HUSH ssh box",
        "docker login -u me -p HUSH",
        "redis-cli -h db -a HUSH ping",
        "curl -s -u admin:HUSH x",
        "wget --user 'me:HUSH' x",
        "vercel --token aHUSHb",
        "deploy --api-key 'an HUSH'",
        "deploy --db-password xxHUSH",
        "npm config set //example.invalid/:_authToken xxHUSH",
        "aws configure set aws_secret_access_key xxHUSH",
        "PGPASSWORD=HUSH psql",
        "DB_PASSWORD='a$b HUSH' psql",
        'export DB_PASS="a\\"b HUSH"',
        "MYSQL_PWD=HUSH x",
        "SECRET_KEY_BASE=HUSH rails s",
        "GITHUB_TOKEN=HUSH gh",
        'password = "HUSH"',
        "db:\n  password: horseHUSH\n",
        "psql postgres://app:P@ssHUSH@db/app",
        "psql postgres://app:a/bHUSH@db/app",
        "redis://:HUSH@cache",
        '{"SecretAccessKey": "wJal/HUSH"}',
        json.dumps('{"client_secret": "HUSH"}'),
        "AccountName=a;AccountKey=HUSH==",
        "Server=db;Uid=me;Pwd=HUSH;",
        "https://example.invalid/blob?sv=1&sig=abcdefghijklHUSH%3D",
        "https://example.invalid/?access_token=HUSH",
        "CREATE USER me IDENTIFIED BY 'HUSH'",
    ],
)
def test_an_ordinary_secret_is_removed_whatever_it_looks_like(text):
    cleaned = redact(text)
    assert ("HUSH" in cleaned, redact(cleaned)) == (False, cleaned)


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p docs && ssh -p 2222 box && docker run -u 1000:1000 -p 80:80 app",
        "fix the password: it is rejected when it has a space",
        "bypass=1 PWD=/home/me max_tokens=100 TOKEN=$TOKEN",
        "if password == other: pass",
        "docker login --password-stdin --username me",
        "--- PASS: TestSomething (0.00s)",
    ],
)
def test_what_only_resembles_one_is_left_alone(text):
    assert redact(text) == text


def test_omcs_own_tokens_and_ids_are_no_credentials():
    state = {"claim": {"token": A}, "idempotencyKey": "ab" * 32, "token_usage": {"in": 1}}
    assert list(find_secrets(state | {"summary": f'claim_token={A} "token": "{A}"'})) == []


COOKIE = {"domain": ".example.com", "httpOnly": True, "name": "ct0", "path": "/", "value": BODY}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([COOKIE], indent=1),
        json.dumps(json.dumps([COOKIE])),
        json.dumps(dict(reversed(COOKIE.items()))),
        json.dumps({"name": "x", "domain": "a.b", "partitionKey": {"a": 1}, "value": BODY}),
        json.dumps(COOKIE | {"value": f"%7B{BODY}"}),
        json.dumps(COOKIE)[:-3],
        repr(COOKIE),
        json.dumps({"name": "DB_PASSWORD", "value": BODY}),
        json.dumps({"Name": "/shop/api-key", "Type": "SecureString", "Value": BODY}),
        json.dumps({"key": "Authorization", "value": BODY}),
        f"{{ name: 'connect.sid', value: '{BODY}' }}",
        f"curl -H 'Cookie: theme=dark; sid={BODY}'",
    ],
)
def test_a_secret_that_comes_as_a_name_and_a_value_is_removed(text):
    cleaned = redact(text)
    assert "a1B2c3" not in cleaned
    assert (redact(cleaned), secret_kind(cleaned)) == (cleaned, None)


def test_a_value_is_not_taken_for_its_neighbours_secret():
    pairs = [{"name": "TOKEN", "value": "$TOKEN"}, {"name": "max_tokens", "value": BODY}]
    assert redact(json.dumps(pairs)) == json.dumps(pairs)


RANDOM = "q7Xw2LpZ9kHUSH4vTn8RbY3c"
ONLY_SUSPECT = [
    f"FLY_API_KEY={A[:-4]}HUSH fly status",
    "PGPASSWORD='$HUSH' psql -h db",
    "MAPS_KEY=HUSH node x.js",
    "STRIPE_KEY_LIVE=HUSH node x.js",
    "APP_KEY=base64:HUSH= php artisan up",
    f"MAILER={RANDOM} make send",
    "deploy --key HUSH --fast",
    "curl -H 'X-Shop-Key: HUSH' x",
    "curl -H 'Authorization: Key HUSH' x",
    """curl -d '{"pin": "HUSH"}' x""",
    "curl -u 'me:$HUSH' x",
    "curl 'https://example.invalid/map?key=HUSH'",
    f"curl https://example.invalid/bot12:{RANDOM}/send",
    "git clone https://xxxxHUSH@example.invalid/shop",
    "psql 'postgres://app:%HUSH@db/app'",
    "echo HUSH | sudo -S true",
    "echo '$HUSH; x' | docker login --password-stdin",
    "printf '%s\\n' \"a HUSH\" | vault login -",
    "sudo -S true <<< HUSH",
    "sudo -S true <<EOF\nHUSH\nEOF",
    "gh secret set DEPLOY -b HUSH",
    "kubectl create secret generic db --from-literal=root=HUSH",
    "openssl enc -d -k HUSH",
    "htpasswd -bc users me HUSH",
    "shop config set maps.key HUSH",
    "aws s3 ls # wJal9XUtnFEMI/K7HUSH/bPxRf4CYz2Kq8Lm3Zx7",
    "use the password HUSH for staging",
    "the password for the database is correct horse HUSH",
    "change the password to HUSH",
    "use xxHUSH as the password",
    "log in as qa with HUSH",
    "the admin login is bob and xHUSH22",
    "das Passwort ist HUSH",
    "密码是xHUSH22。",
    "try qa and Su4HUSH&x",
    "SSHPASS=HUSH sshpass -e ssh box",
    "PGPASSWORD=$'a!HUSH' psql",
    'API_KEY="${API_KEY:-HUSH}" make',
    "set -gx MAPS_KEY HUSH",
    "os.environ['MAPS_KEY'] = 'HUSH'",
    "page.fill('#password', 'HUSH')",
    "curl -H 'apikey:HUSH' x",
    "curl -H 'authorization: token HUSH' x",
    "curl -b 'session=HUSH' x",
    f"curl $BASE/hooks/{RANDOM}",
    "migrate 'app:HUSH@tcp(db)/shop'",
    "twine upload -u me -p HUSH dist/a.whl",
    "echo HUSH \\\n  | sudo -S true",
    "echo HUSH > .vault_pass",
    "cat <<EOF | docker login --password-stdin\nHUSH\nEOF",
    "use the password `HUSH`",
    "the password was changed to HUSH",
    "**Password:** HUSH",
    "pw: HUSH",
    "the api key is xxHUSH",
    "the credentials are admin:HUSH",
    "take qa@example.invalid / HUSH",
    "use HUSH22 to log in",
    "密码是HUSH",
]


@pytest.mark.parametrize("text", ONLY_SUSPECT)
def test_what_may_be_a_secret_is_removed_eagerly(text):
    cleaned = redact_eagerly(text)
    assert "HUSH" not in cleaned
    assert redact_eagerly(cleaned) == cleaned
    assert secret_kind(cleaned) is None


@pytest.mark.parametrize("text", [f"claim_token={A}", "cache_key=build", "echo hi | wc", RANDOM])
def test_what_only_may_be_a_secret_raises_no_alarm(text):
    assert redact_eagerly(text) != text
    assert (redact(text), list(find_secrets({"prompt": text}))) == (text, [])


@pytest.mark.parametrize(
    "text",
    [
        "TOKEN=$TOKEN python3 scripts/oauth2_login.py --retries 3",
        "gh auth login && sqlite3 app.db",
        "KEY_FILE=deploy GITSYNC_E2E_SSH_DOCKER=1 go test -run TestParsesTheWholeConfig ./...",
        "curl --key certs/client.pem --cookie ./jar https://example.invalid:8443/api/v2/users",
        f"cat /var/folders/61/{RANDOM}/T/out logs/{A}.jsonl {A}.jsonl",
        "git log --author=me --oneline 44ed3e1..HEAD -- src/Components/UserProfile/AvatarMenu",
        'echo "$body" | jq . && echo y | ./install.sh && echo done || true',
        "docker run -u 1000:1000 -p 8080:80 node:20 npm i react@18",
        "sudo: a password is required",
        "grep -rn 'token=' src/",
        "SyntaxError: Unexpected token: identifier",
        "docker run -u node -p 8080:80 shop",
        "git switch -c go-to-v2-of-the-api",
        "Add a test for the password reset page, and never log the password.",
    ],
)
def test_eager_redaction_keeps_programs_paths_options_and_prose(text):
    assert redact_eagerly(text) == text
