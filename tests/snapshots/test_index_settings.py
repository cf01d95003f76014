"""Using an index as pip and uv do: retries, proxies, yanked files and uv's settings."""

import subprocess
import sys
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

import patchkit
from patchkit.snapshots import index_client
from support import index_server, refused, write
from support.index_server import make_wheel

WHEEL = "pkg-1.0-py3-none-any.whl"


def added(requirement="pkg"):
    return [fetched.pin.version for fetched in patchkit.add_snapshots(requirement)]


@pytest.fixture
def delays(monkeypatch):
    """Record the pauses between retries instead of waiting."""
    recorded = []
    monkeypatch.setattr(
        index_client, "time", SimpleNamespace(sleep=recorded.append, time=time.time)
    )
    return recorded


@pytest.fixture
def public(monkeypatch):
    """An index that stands in for PyPI."""
    with index_server.serving(monkeypatch) as server:
        server.publish("9.0")
        yield server


@pytest.fixture
def mirror(public, index, monkeypatch, tmp_path):
    """An index that only uv's settings can lead to."""
    monkeypatch.setattr("patchkit.snapshots.index._pypi_url", lambda: f"{public.url}/simple")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    write(tmp_path, {"system/uv/uv.toml": "", "project/sub/.keep": ""})
    monkeypatch.chdir(tmp_path / "project/sub")
    index.publish("1.0")
    return index


@pytest.mark.parametrize("resource", ["pkg", WHEEL])
@pytest.mark.parametrize("status", [429, 500, 503])
def test_pages_and_wheels_are_retried_with_backoff(index, delays, monkeypatch, resource, status):
    monkeypatch.delenv("PIP_RETRIES")
    index.publish("1.0")
    index.failures[resource] = [(status, {})] * 3

    assert added() == ["1.0"]
    assert delays == [0.25, 0.5, 1]


@pytest.mark.parametrize(("resource", "status"), [("pkg", 503), (WHEEL, 503), (WHEEL, 403)])
def test_retries_stop_at_the_limit_and_a_refusal_is_final(index, delays, resource, status):
    index.publish("1.0")
    index.failures[resource] = [(status, {})] * 9

    assert f"answered {status}" in refused(added)
    assert len(index.failures[resource]) == (7 if status == 503 else 8)


def test_retry_after_is_honoured_as_seconds_or_a_date(index, delays):
    index.publish("1.0")
    index.failures["pkg"] = [(429, {"Retry-After": "7"})]
    index.failures[WHEEL] = [(503, {"Retry-After": formatdate(time.time() + 60, usegmt=True)})]

    assert added() == ["1.0"]
    assert delays[0] == 7
    assert delays[1] > 7


def test_a_long_retry_after_is_reported_instead_of_waited_for(index, delays):
    index.failures["pkg"] = [(429, {"Retry-After": "3600"})]

    assert "answered 429" in refused(added)
    assert not delays


@pytest.mark.parametrize("attribute", ["data-yanked", 'data-yanked=""', "DATA-YANKED class=a"])
def test_a_file_is_yanked_with_or_without_a_reason(index, attribute):
    index.publish("1.0")
    index.yanked.add(index.publish("2.0"))
    index.yank_attribute = attribute

    assert added() == ["1.0"]
    assert added("pkg==2.0") == ["2.0"]


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
def test_a_trusted_host_follows_the_proxy_variables(index, monkeypatch, no_proxy):
    index.publish("1.0")
    monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
    monkeypatch.setenv("http_proxy", index.url)
    monkeypatch.setenv("no_proxy", no_proxy)

    assert added() == ["1.0"]
    # Only a request to a proxy has the full URL.
    assert {path.startswith("http://") for path in index.requests} == {not no_proxy}


@pytest.mark.parametrize(
    ("where", "setting"),
    [
        ("UV_DEFAULT_INDEX", "{url}"),
        ("UV_INDEX_URL", "{url}"),
        ("UV_INDEX", "corp={url}"),
        ("UV_EXTRA_INDEX_URL", "{url}"),
        ("user/uv/uv.toml", 'index-url = "{url}"'),
        ("user/uv/uv.toml", '\ufeff[pip]\r\nindex-url = "{url}"'),
        ("system/uv/uv.toml", '[[index]]\nurl = "{url}"\ndefault = true'),
        ("project/uv.toml", '[[index]]\nurl = "{url}"'),
        ("project/pyproject.toml", '[[tool.uv.index]]\nurl = "{url}"\ndefault = true'),
    ],
)
def test_a_mirror_configured_for_uv_is_not_bypassed(
    mirror, public, tmp_path, monkeypatch, where, setting
):
    setting = setting.format(url=f"{mirror.url}/simple")
    if where.isupper():
        monkeypatch.setenv(where, setting)
    else:
        write(tmp_path, {where: setting})

    assert added() == ["1.0"]
    assert not public.requests


@pytest.mark.parametrize("winner", range(4))
def test_settings_have_the_precedence_that_uv_gives_them(mirror, tmp_path, monkeypatch, winner):
    files = ["system/uv/uv.toml", "user/uv/uv.toml", "project/uv.toml"]
    for rank, file in enumerate(files[: winner + 1]):
        write(tmp_path, {file: f'[[index]]\nurl = "{mirror.url}/rank{rank}"\ndefault = true'})
    if winner == 3:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{mirror.url}/rank3")
    uv = [sys.executable, "-m", "uv", "pip", "install", "--dry-run", "--no-cache", "absent"]
    subprocess.run([*uv, "--python", sys.executable], capture_output=True)
    assert mirror.requests == [f"/rank{winner}/absent/"]

    assert added() == ["1.0"]
    assert mirror.requests[1] == f"/rank{winner}/pkg/"


def test_the_next_index_is_used_only_if_the_first_lacks_the_package(
    mirror, public, delays, monkeypatch
):
    monkeypatch.setenv("UV_INDEX", f"{mirror.url}/simple")
    mirror.failures["pkg"] = [(503, {})] * 2
    assert "answered 503" in refused(added)
    assert not public.requests

    mirror.wheels.clear()
    assert added() == ["9.0"]


def test_an_explicit_index_is_skipped(mirror, tmp_path):
    write(tmp_path, {"project/uv.toml": f'[[index]]\nurl = "{mirror.url}"\nexplicit = true'})

    assert added() == ["9.0"]


def test_the_index_that_pip_names_wins(mirror, public, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{mirror.url}/simple")
    monkeypatch.setenv("PIP_INDEX_URL", f"{public.url}/simple")

    assert added() == ["9.0"]


def test_a_named_index_gets_its_login(mirror, monkeypatch):
    mirror.login = "me:s3/cr@t"
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"my-corp={mirror.url}/simple")
    monkeypatch.setenv("UV_INDEX_MY_CORP_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", "s3/cr@t")

    assert added() == ["1.0"]


def test_find_links_are_relative_to_their_file(mirror, public, tmp_path):
    write(tmp_path, {"project/uv.toml": 'no-index = true\nfind-links = ["sub"]'})
    (tmp_path / "project/sub/pkg-3.0-py3-none-any.whl").write_bytes(make_wheel("3.0"))

    assert added() == ["3.0"]
    assert not public.requests


@pytest.mark.parametrize("text", ["index-url = http://me:s3cret@127.0.0.1", "index = 1"])
def test_a_damaged_uv_file_is_named_and_not_quoted(mirror, public, tmp_path, text):
    write(tmp_path, {"user/uv/uv.toml": text})

    error = refused(added)

    assert str(tmp_path / "user/uv/uv.toml") in error
    assert "s3cret" not in error
    assert not public.requests
