"""The catalogue's patches together, and what a patch says where upstream has its behaviour."""

import runpy
import zipfile
from contextlib import nullcontext
from itertools import permutations
from types import SimpleNamespace

import pytest

import patchkit
from patchkit import Insert, Patch, Variant
from support import CHECKOUT, contents, refused, release_file, write

STACKS = {
    "sglang==0.5.9": ["hide-api-key", "spec-disable"],
    "vllm==0.20.1": ["full-help", "json-args", "spec-disable"],
}


def test_the_stacks_hold_the_whole_catalogue():
    stacked = {
        (name, release.partition("==")[0]) for release, names in STACKS.items() for name in names
    }

    assert stacked == {(patch.name, of) for patch in patchkit.catalogue() for of in patch.packages}


@pytest.mark.parametrize(("release", "names"), STACKS.items())
def test_they_stack_and_come_out_in_any_order(release, names, tmp_path):
    with zipfile.ZipFile(release_file(release)) as archive:
        unused = ("/multimodal_gen/", "/models/", "/test/", ".dist-info/")
        kept = [name for name in archive.namelist() if not any(part in name for part in unused)]
        archive.extractall(tmp_path, kept)
    pristine = contents(tmp_path)
    for order in permutations(names):
        patchkit.apply(*order, target=tmp_path, verify="static")
        for done, name in enumerate(names, 1):
            patchkit.revert(name, target=tmp_path)
            left = {patch.name: patch.state for patch in patchkit.status(target=tmp_path).patches}

            assert left == dict.fromkeys(names[done:], "applied")
        assert contents(tmp_path) == pristine


def greeting(*still_needed):
    native = Variant("native", still_needed, when=["pkg.mod:greet"], upstream_has="it greets")
    own = Variant("own", [Insert("pkg.mod", "print('hello')", at="end")])
    return Patch("greeting", variants=[native, own])


@pytest.fixture
def greets(tmp_path):
    return write(tmp_path / "tree", {"pkg/__init__.py": "", "pkg/mod.py": "def greet(): ...\n"})


def test_where_upstream_has_it_all_the_patch_says_so_and_changes_nothing(greets):
    before = contents(greets)
    result = patchkit.apply(greeting(), target=greets, verify="static")

    assert [patch.outcome for patch in result.patches] == ["already there"]
    assert result.notes == ["greeting: upstream has this already: it greets"]
    assert contents(greets) == before
    patchkit.revert(greeting(), target=greets)  # upstream's code is no patch without a record
    assert contents(greets) == before


def test_where_upstream_has_a_part_the_rest_applies(greets):
    patch = greeting(Insert("pkg.mod", "LOUD = True", at="end"))
    result = patchkit.apply(patch, target=greets, verify="static")

    assert result.notes == ["greeting: upstream has this already: it greets"]
    assert (greets / "pkg/mod.py").read_text().endswith("LOUD = True\n")


def test_upstream_has_needs_a_name_that_shows_it():
    assert "no `when`" in refused(Variant, "native", [], upstream_has="it", package="pkg")


KEYS = runpy.run_path(str(CHECKOUT / "patches/hide_api_key/api_keys.py"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("--api-key a b --port 1", "--api-key <redacted> --port 1"),
        ("x --trust --adm=a --ap b", "x --trust --adm=<redacted> --ap <redacted>"),
        ("--api-keys-file a --attention b", "--api-keys-file a --attention b"),
        ("Engine(api_key='a\\'\"b', tp=2)", "Engine(api_key='<redacted>', tp=2)"),
        ('Engine(admin_api_key="a\'b")', "Engine(admin_api_key='<redacted>')"),
    ],
)
def test_a_key_is_hidden_however_it_was_given(text, shown):
    assert KEYS["hidden_text"](text) == shown


@pytest.mark.parametrize(("flag", "key"), [(None, "variable"), ("", "variable"), ("flag", "flag")])
def test_a_flag_wins_over_the_environment(monkeypatch, flag, key):
    monkeypatch.setenv("SGLANG_API_KEY", "variable\r\n")
    KEYS["take_from_environment"](args := SimpleNamespace(api_key=flag), "api_key", "admin_api_key")

    assert args == SimpleNamespace(api_key=key)


@pytest.mark.parametrize(
    ("variable", "cause"), [(" ", "is empty"), ("clé", "characters"), ("<redacted>", "a report")]
)
def test_a_key_that_would_not_guard_the_server_is_refused(monkeypatch, variable, cause):
    monkeypatch.setenv("SGLANG_API_KEY", variable)

    with pytest.raises(ValueError, match=cause):
        KEYS["take_from_environment"](SimpleNamespace(api_key=None), "api_key")


@pytest.mark.parametrize("backend", ["diffusion", "a-plugin"])
@pytest.mark.parametrize("variable", ["SGLANG_API_KEY", "SGLANG_ADMIN_API_KEY"])
def test_a_backend_that_checks_no_key_starts_only_without_one(monkeypatch, backend, variable):
    KEYS["refuse_open_backend"](backend, "llm")
    monkeypatch.setenv(variable, "key")
    KEYS["refuse_open_backend"]("llm", "llm")

    with pytest.raises(ValueError, match=f"does not take {variable}"):
        KEYS["refuse_open_backend"](backend, "llm")


@pytest.mark.parametrize(
    ("settings", "is_refused"),
    [
        ({"api_key": "key", "grpc_mode": True}, True),
        ({"admin_api_key": "key", "tokenizer_worker_num": 2}, True),
        ({"api_key": "key", "grpc_mode": False, "tokenizer_worker_num": 1}, False),
        ({"api_key": None, "grpc_mode": True}, False),
    ],
)
def test_an_option_whose_server_checks_no_key_is_refused_with_one(settings, is_refused):
    options = ["--grpc-mode", "--tokenizer-worker-num", "--not-in-this-release"]

    with pytest.raises(ValueError, match="open to all") if is_refused else nullcontext():
        KEYS["refuse_open_server"](SimpleNamespace(**settings), *options)
