"""No message of any command shows a secret. test_preflight.py has those of a launch command."""

import sys

import pytest

import patchkit
from patchkit import Insert, Patch
from patchkit.host.redaction import is_secret, without_secrets
from support import cli, refused, write

KEY = "correcthorse"  # known for a key only by where it stands
GENERATED = "Zx81kQp0vT"


@pytest.mark.parametrize(
    "name",
    ["--api-key", "--admin_api_key", "apiKey", "HF_TOKEN", "HF_TOKEN_2", "PGPASSWORD", "--auth"],
)
def test_names_of_secrets(name):
    assert is_secret(name)


@pytest.mark.parametrize(
    "name", ["--max-total-tokens", "--speculative-token-map", "TOKENIZERS_PARALLELISM", "--bypass"]
)
def test_names_of_other_things(name):
    assert not is_secret(name)


@pytest.mark.parametrize(
    "text",
    [
        "serve --api-key {} --port 1",
        "['serve', '--admin-api-key', '{}']",
        "serve --api-key={}",
        "HF_TOKEN={} serve",
        "ServerArgs(api_key='{}')",
        'os.environ["HF_TOKEN"] = "{}"',
        '{{"password": "{}"}}',
        "Authorization: Bearer {}",
        "https://example.invalid/x?access_token={}&page=2",
        "https://example.invalid/x?X-Amz-Signature={}&page=2",
        "https://example.invalid/x?sv=1&sig={}",
        "https://me:{}@example.invalid/",
    ],
)
def test_what_a_text_calls_a_key_is_hidden(text):
    hidden = without_secrets(text.format(GENERATED))

    assert hidden in (text.format("***"), text.replace("me:", "").format("***"))


@pytest.mark.parametrize(
    "text",
    [
        "set SGLANG_API_KEY here to the server's --api-key",
        "write --api-key=VALUE",
        "line: sorted(names, key=getKey2), cache_key='block_hashes', eos_token='<|im_end|>'",
        "--max-total-tokens 1048576",
    ],
)
def test_prose_and_code_stay_readable(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["run", "p.py", "--", f"python -m pkg --api-key {KEY}"], 1),
        (["run", "p.py", "--", f"--api-key={KEY}"], 1),
        (["run", f"python -m pkg --api-key '{KEY}'", "--", sys.executable], 1),
        (["preflight", "--", f"vllm serve model --api-key {KEY}"], 1),
        (["apply", f"HF_TOKEN={KEY}"], 1),
        (["apply", "p.py", "--json", "--target", f"pkg --api-key {KEY}"], 1),
        (["probe", f"--api-key {KEY}"], 1),
        (["list", "--", "--api-key", KEY], 2),
    ],
)
def test_a_mistyped_command_is_not_echoed_with_its_key(tree, arguments, exit_code):
    write(tree, {"p.py": "from patchkit import *\nP = Patch('p', edits=[AddModule('pkg.a', '')])"})

    process = cli(*arguments, expect=exit_code, cwd=tree)

    assert KEY not in process.stdout + process.stderr


def test_the_library_does_not_echo_a_key_either(tree):
    patch = Patch("p", edits=[Insert("pkg.mod", f"typo(api_key='{GENERATED}')", at="end")])

    assert "typo(api_key='***')" in refused(patchkit.apply, patch, target=tree)
    for word in (f"python --api-key {KEY}", f"--api-key={KEY}"):
        assert KEY not in refused(patchkit.run, patch, command=[word], target=tree)


def test_a_note_hides_a_key(tree):
    files = {
        "pkg/other.py": f"A = 1\nAPI_KEY = '{GENERATED}'\n",
        "p.py": f"""
            from patchkit import *
            there = Insert("pkg.other", "API_KEY = '{GENERATED}'", after="A = 1")
            P = Patch("p", edits=[there, Insert("pkg.other", "B = 2", at="end")])
            """,
    }

    process = cli("apply", "p.py", "--target", ".", "--json", cwd=write(tree, files))

    assert "already there" in process.stderr
    assert GENERATED not in process.stdout + process.stderr
