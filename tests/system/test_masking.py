import base64
import json
from urllib.parse import quote

import pytest

from autoloop.core.text import clip, tail
from autoloop.system.masking import masked

KEY = "sk-made-up/0123+456789abcdefXYZ"


@pytest.mark.parametrize(
    "name",
    [
        *("ANTHROPIC_API_KEY", "MY_TOKEN", "GITHUB_PAT", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"),
        *("DB_PASS", "MYSQL_PWD", "SECRET_KEY_BASE", "SLACK_WEBHOOK_URL", "SENTRY_DSN", "apikey"),
        *("npm_config__authToken", "OPENAI_KEY_2", "HTTP_AUTHORIZATION"),
        *("SSHPASS", "DBPASS", "BW_SESSION", "OP_SESSION_me", "OPENAIKEY", "NPM_CREDS"),
    ],
)
def test_the_value_of_a_secret_looking_variable_is_masked(monkeypatch, name):
    monkeypatch.setenv(name, KEY)
    assert masked(f"got {KEY}, twice {KEY}.") == f"got [${name}], twice [${name}]."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_THINKING_TOKENS", "1000000"),
        ("SSH_AUTH_SOCK", "/run/agent.sock"),
        ("TOKEN_FILE", "/run/token"),
        ("GIT_AUTHOR_NAME", "somebody"),
        ("PWD", "/src/project"),
        ("KEYBOARD", "dvorak"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("USE_AUTH", "true"),
        ("GIT_ASKPASS", "/opt/ask.sh"),
        ("OP_SESSION_ID", "ses_4f9Kq2"),
        ("SONAR_PROJECT_KEY", "myshop"),
        ("AUTH_URL", "http://localhost:3000"),
        ("OPENAI_API_KEY", "lm-studio"),
        ("DATABASE_URL", "postgres://itsdangerous:itsdangerous@localhost/x"),
        ("DATABASE_URL", "postgres://app:myshop@localhost/myshop"),
        ("SEARCH_PATH", "/opt/secret:/usr/local/bin"),
        ("CONFIG", '{"apiKey": "{env:OTHER}", "maxTokens": 200000, "key": "colour"}'),
    ],
)
def test_an_ordinary_value_is_not(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert masked(f"set up {value} now") == f"set up {value} now"


@pytest.mark.parametrize(
    "printed",
    [
        clip(f"key {KEY}", 20),
        tail(f"{KEY} is it", 24),
        f"assert '{KEY[:12]}...{KEY[-12:]}' == ''",
        f"{KEY[:15]}\n{KEY[15:]}",
        quote(KEY, safe=""),
        base64.b64encode(f"{KEY}\n".encode()).decode(),
    ],
)
def test_nor_does_it_get_through_cut_wrapped_or_encoded(monkeypatch, printed):
    monkeypatch.setenv("MY_TOKEN", KEY)
    rest = masked(printed).replace("[$MY_TOKEN]", "")
    assert len(rest) < 20
    assert not any(KEY[at : at + 6] in rest for at in range(len(KEY) - 5))


def test_a_password_in_a_url_and_a_key_of_many_lines(monkeypatch):
    pem = f"-----BEGIN KEY-----\n{'aB3' * 20}\n{'zY9' * 20}\n-----END KEY-----"
    monkeypatch.setenv("DATABASE_URL", "postgres://app:h%40rd2guess@db/app")
    monkeypatch.setenv("DEPLOY_KEY", pem)
    assert masked("postgres://app:h%40rd2guess@db") == "postgres://app:[$DATABASE_URL]@db"
    assert masked({"a": [("no h@rd2guess",)]}) == {"a": [("no [$DATABASE_URL]",)]}
    for printed in (pem, json.dumps(pem), pem.replace("\n", "\nE   ")):
        assert "aB3" not in masked(printed)


@pytest.mark.parametrize("value", ["hunter2", "supersecret", "made-up-key"])
def test_a_word_is_masked_only_where_it_stands_alone(monkeypatch, value):
    monkeypatch.setenv("MY_TOKEN", value)
    for text in ("{}", "MY_TOKEN={}", "It is {}.", "'{}'", "db://a:{}@h", r"a\n{}\nb"):
        assert masked(text.format(value)) == text.format("[$MY_TOKEN]")
    for text in ("{}_client.py", "src/{}", "{}/a.py", "{}.md", "my-{}", "app.{}"):
        assert masked(text.format(value)) == text.format(value)


def test_a_word_at_a_cut_is_not_taken_for_a_piece(monkeypatch):
    monkeypatch.setenv("JWT_SECRET", "development_jwt_secret_phase1")
    assert masked("In development\nok") == "In development\nok"
    assert masked("a/development_jwt_secret_phase1") == "a/[$JWT_SECRET]"


@pytest.mark.parametrize(
    "value",
    [
        "x-team: a\nx-litellm-api-key: Bearer SECRET",
        "a=b,Authorization=Bearer%20SECRET",
        '{"provider": {"options": {"apiKey": "SECRET"}}}',
        "AUTHORIZATION: basic SECRET",
        "AccountName=a;AccountKey=SECRET;EndpointSuffix=b",
        "jdbc:postgresql://h/d?user=a&password=SECRET&ssl=true",
        "https://SECRET@host/simple",
        "https://SECRET:x-oauth-basic@host",
    ],
)
def test_a_secret_inside_another_variable_is_masked(monkeypatch, value):
    secret = "Zq8xW3vB7nM1kL5pR9tY2"
    monkeypatch.setenv("SETTINGS", value.replace("SECRET", secret))
    assert masked(f"got {secret}.") == "got [$SETTINGS]."


def test_the_url_of_a_webhook_is_a_secret(monkeypatch):
    monkeypatch.setenv("CHAT_WEBHOOK", "https://chat.example/hooks/a1")
    assert masked("to https://chat.example/hooks/a1") == "to [$CHAT_WEBHOOK]"
