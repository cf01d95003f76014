"""`sweep` and `threshold` against a mock server."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import patchkit
from patchkit.cli import build_app
from patchkit.tuning import bench
from patchkit.tuning.frameworks import SGLang
from support import refused
from support.mock_sglang import MockSGLang, step_seconds

QUICK = {"tokens": 16, "repeats": 1}


@pytest.fixture
def serve(monkeypatch):
    """Starts mocks. Events count as arriving at the time that the mock computed for them."""
    reply = SGLang._reply

    def in_mock_time(self, events):
        return reply(self, [(meta.get("mock_seconds"), meta) for _, meta in events])

    monkeypatch.setattr(SGLang, "_reply", in_mock_time)
    monkeypatch.setattr(bench, "_SETTLE_SECONDS", 0)
    for variable in ("SGLANG_API_KEY", "SGLANG_ADMIN_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(MockSGLang(**options))


def run(*arguments, expect=0, **options):
    result = CliRunner(**options).invoke(
        build_app(), list(map(str, arguments)), catch_exceptions=False
    )
    assert result.exit_code == expect, result.output
    return result


@pytest.mark.parametrize("version", [(0, 5, 5), (1, 0, 1)])
def test_finds_the_crossing_checks_it_and_restores(serve, version):
    mock = serve(version=version, cap=14)

    result = patchkit.sweep(mock.url, **QUICK)

    assert (result.outcome, result.threshold, result.limit) == ("crossing", 11, "cap")
    assert [level.batch for level in result.levels] == [1, 2, 4, 8, 11, 12, 14]
    for level in result.levels:
        assert level.on.median == pytest.approx(3 * level.batch / step_seconds(level.batch, True))
        assert level.off.median == pytest.approx(level.batch / step_seconds(level.batch, False))
        assert (level.on.tokens_per_step, level.off.tokens_per_step) == (3, 1)
        assert level.tuned.tokens_per_step == (3 if level.batch <= 11 else 1)
    assert result.worst_share == pytest.approx(1)
    assert mock.threshold == result.original == 7
    templated = all("input_ids" in body for _, body in mock.generated)
    assert templated == (version >= (0, 5, 12)) != ("no chat template" in str(result.notes))


def test_both_sides_get_the_same_work_in_turns_after_a_warm_up(serve):
    mock = serve()

    patchkit.sweep(mock.url, batches=[2], tokens=32, temperature=0.7)

    assert [threshold for threshold, _ in mock.runs] == [0, -1, 0, -1, -1, 0, 0, -1]
    work = [sorted(body["input_ids"] for body in bodies) for _, bodies in mock.runs[2:]]
    assert work[0] == work[1] != work[2] == work[3] != work[4] == work[5]
    assert len({body["extra_key"] for _, body in mock.generated}) == 8
    sampling = [body["sampling_params"] for _, body in mock.generated[4:]]
    assert {
        (params["max_new_tokens"], params["ignore_eos"], params["temperature"])
        for params in sampling
    } == {(32, True, 0.7)}


@pytest.mark.parametrize("version", [(0, 5, 9), (1, 0, 1)])
def test_each_data_parallel_rank_gets_the_whole_batch(serve, version):
    mock = serve(version=version, ranks=3)

    [level] = patchkit.sweep(mock.url, batches=[2], **QUICK).levels

    assert {len(bodies) for _, bodies in mock.runs} == {6}
    assert level.off.median == pytest.approx(6 / step_seconds(2, False))


def test_hundreds_of_requests_are_in_flight_together(serve, tmp_path):
    mock = serve(cap=256, has_tokenizer=False)
    assert "--skip-tokenizer-init" in refused(patchkit.sweep, mock.url, batches=[1])
    (tmp_path / "ids").write_text('{"input_ids": [5, 6]}')

    result = patchkit.sweep(mock.url, prompts=tmp_path / "ids", batches=[999], **QUICK)

    assert result.levels[0].off.median == pytest.approx(256 / step_seconds(256, False))
    assert "at most 256 requests" in result.notes[0]
    assert "repeat prompts" in result.notes[1]


@pytest.mark.parametrize(
    ("server", "options", "outcome", "words"),
    [
        ({"cap": 2}, {}, "always", "cap on running requests ended the sweep"),
        ({}, {"max_batch": 2}, "always", "--max-batch"),
        ({"fits": 3}, {}, "always", "did not keep a batch of 4"),
        ({"cap": 2, "accepted": 1}, {}, "never", "almost no draft token was accepted"),
        ({}, {"batches": [16]}, "never", "lies below 16"),
        ({"cap": 2, "step_seconds": lambda _, on: 3 if on else 1}, {}, "unclear", "--repeats"),
        (
            {"cap": 4, "step_seconds": lambda batch, on: 4 if on and batch == 2 else 1},
            {},
            "irregular",
            "faster at 1, 4, and slower at 2",
        ),
    ],
)
def test_says_plainly_when_there_is_no_single_crossing(serve, server, options, outcome, words):
    result = patchkit.sweep(serve(**server).url, **options, **QUICK)

    assert result.outcome == outcome
    assert words in " ".join([result.finding, result.advice, *result.notes])


def test_a_last_pass_below_the_goal_is_reported(serve):
    mock = serve()
    mock.step_seconds = lambda *step: step_seconds(*step) * (1.25 if mock.threshold > 0 else 1)

    result = patchkit.sweep(mock.url, batches=[1, 16], **QUICK)

    assert result.worst_share == pytest.approx(0.8)
    assert "below 95% of the faster setting at batch 1, 16" in result.notes[-1]


def test_other_traffic_is_refused_at_the_start_and_noted_later(serve):
    mock = serve(others=2)
    assert "busy with other requests (2)" in refused(patchkit.sweep, mock.url)
    assert not mock.generated
    assert "allowed" in patchkit.sweep(mock.url, batches=[1], allow_traffic=True).notes[0]

    mock.others, mock.on_generate = 0, lambda: setattr(mock, "others", 1)
    assert "skewed batch 1" in patchkit.sweep(mock.url, batches=[1], **QUICK).notes[0]


def event(**content):
    return {"/generate": (200, b"data: %s\n\n" % json.dumps(content).encode())}


UNCOUNTED = {"completion_tokens": 16, "finish_reason": {"type": "length"}}


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"patched": False}, "patchkit apply spec-disable"),
        ({"launched_with": 0}, "launched with a threshold of 0"),
        ({"overrides": {"/server_info": (200, b"<html>")}}, "not an SGLang or vLLM server"),
        ({"overrides": {"/server_info": (503, {})}}, "answered 503"),
        ({"overrides": {"/server_info": (307, {})}}, "redirect"),
        ({"overrides": {"/set_internal_state": (200, [True])}}, "did not take the threshold"),
        ({"overrides": {"/generate": (400, {"error": "too long"})}}, "too long"),
        ({"overrides": event(error={"message": "past the context"})}, "\n  past the context\n"),
        ({"overrides": event(meta_info={"completion_tokens": 1})}, "ended early"),
        ({"overrides": event(meta_info=UNCOUNTED)}, "switched on, but"),
        ({"obeys": False}, "switched off, but a step still gave 3.00"),
        ({"fits": 1}, "did not keep a batch of 2"),
        ({"overrides": {"/set_internal_state": (403, {})}}, "launch it with --admin-api-key"),
        ({"api_key": "k"}, "set SGLANG_API_KEY here"),
        ({"admin_key": "k"}, "set SGLANG_ADMIN_API_KEY here"),
    ],
)
def test_refusals_leave_the_threshold_as_it_was(serve, server, words):
    mock = serve(**server)

    error = refused(patchkit.sweep, mock.url, batches=[2], **QUICK)

    assert words in error
    assert "put back" not in error
    assert mock.threshold == mock.launched_with


@pytest.mark.parametrize(
    ("options", "words", "code"),
    [
        (["--batches", "1,x"], "expected integers", 2),
        (["--batches", "0,4"], "--batches cannot be 0", 1),
        (["--batches", "4", "--max-batch", "8"], "cannot be used with", 1),
        (["--tokens", "3"], "16 or more", 1),
        (["--temperature", "nan"], "cannot be nan", 1),
        (["--repeats", "0"], "1 or more", 1),
        (["--prompts", "absent.txt"], "No such file", 1),
        (["--plot", "plot.png"], ".svg or .txt", 1),
        (["--plot", "absent/plot.svg"], "cannot write the plot", 1),
    ],
)
def test_bad_options_are_refused_before_any_request(serve, options, words, code):
    mock = serve()

    assert words in run("sweep", mock.url, *options, expect=code).stderr
    assert not mock.authorizations


def test_a_server_that_is_mute_until_its_first_request_is_woken(serve, monkeypatch):
    monkeypatch.setattr("patchkit.tuning.frameworks._FIRST_ANSWER_SECONDS", 0.05)
    mock = serve(version=(0, 5, 9), skipped_warm_up=True)

    assert patchkit.threshold(mock.url).value == 7
    assert mock.awake.is_set()


def test_urls(serve):
    with MockSGLang() as gone:
        assert patchkit.threshold(gone.url.removeprefix("http://") + "/v1/").value == 7
    assert "Connection refused" in refused(patchkit.threshold, gone.url)
    for url in ("", "ftp://127.0.0.1", "127.0.0.1:port", gone.url.replace("//", "//me:secret@")):
        error = refused(patchkit.threshold, url)
        assert "URL is not valid" in error
        assert "secret" not in error


def test_keys_are_used_and_never_shown(serve, monkeypatch):
    mock = serve(api_key="secret-1", admin_key="secret-2")
    monkeypatch.setenv("SGLANG_API_KEY", "secret-1\n")
    monkeypatch.setenv("SGLANG_ADMIN_API_KEY", "secret-2")
    shown = run("sweep", mock.url, "--batches", 1, "--json").output
    shown += run("threshold", mock.url, "--json").output
    mock.overrides = {"/generate": (400, b"bad request from Bearer secret-1")}
    shown += run("sweep", mock.url, "--batches", 1, "--json", expect=1).output
    assert "secret" not in shown

    mock.overrides, mock.authorizations = {"/server_info": (302, {})}, []
    assert "redirect" in refused(patchkit.threshold, mock.url)
    assert len(mock.authorizations) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_threshold(serve, number):
    started, over = threading.Event(), threading.Event()

    def hang():
        started.set()
        over.wait(60)
        return 200, b""

    def as_in_a_terminal():
        signal.signal(number, signal.SIG_DFL)

    mock = serve(on_generate=hang)
    command = [sys.executable, "-m", "patchkit", "sweep", mock.url, "--batches", "2"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal)
    assert started.wait(60)
    assert mock.threshold == 0

    process.send_signal(number)

    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert (process.returncode, mock.threshold) == (128 + number, 7)
    over.set()


@pytest.mark.parametrize(("requests", "has_results"), [(1, False), (4, True)])
def test_a_threshold_that_cannot_be_restored_gives_the_command(serve, requests, has_results):
    def fail_from_here():
        if len(mock.generated) == requests:
            mock.overrides["/set_internal_state"] = 500, {}

    mock = serve(on_generate=fail_from_here)

    result = run("sweep", mock.url, "--batches", 1, "--repeats", 1, expect=1)

    assert f"patchkit threshold {mock.url} 7" in result.stderr
    assert ("on, tok/s" in result.stdout) == has_results
    assert "Restored" not in result.stdout


@pytest.mark.parametrize("charset", ["utf-8", "ascii"])
def test_the_report(serve, tmp_path, charset):
    options = ("--batches", "1,8,16", "--repeats", 2, "--tokens", 16, "--plot", tmp_path / "n.svg")

    report = run("sweep", serve().url, *options, charset=charset).stdout

    rows = [" ".join(line.split()).replace("~", "±") for line in report.splitlines()]
    assert "8 706 ±0% 567 ±0% 1.24x on 3.00 706 100%" in rows
    assert "16 828 ±0% 1,019 ±0% 0.81x off 3.00 1,019 100%" in rows
    assert "--speculative-disable-batch-threshold 8" in rows[-1]
    figures = report.split("\n\n")[1:3]
    assert max(len(line) for figure in figures for line in figure.splitlines()) <= 80
    assert "+++" in figures[1]
    assert "ooo" in figures[1]
    assert "1,019" in "".join(ElementTree.parse(tmp_path / "n.svg").getroot().itertext())


def test_json(serve):
    url = serve(step_seconds=lambda batch, on: 2 * batch if on else 1).url

    found = json.loads(run("sweep", url, "--batches", "1,2", "--json").stdout)

    assert (found["outcome"], found["threshold"], found["original"]) == ("crossing", 1, 7)
    assert found["tokens"] == 125  # half of the mock's context
    assert found["worst_share"] == pytest.approx(1)
    assert [level["faster"] for level in found["levels"]] == ["on", "off"]
    assert found["levels"][0]["on"]["runs"] == [1.5, 1.5, 1.5]


def test_threshold_reads_and_sets(serve):
    mock = serve(ranks=2)
    assert "speculates up to a batch of 7" in run("threshold", mock.url).stdout

    for word, stored, previous in (("never", -1, 7), ("always", 0, "never"), ("32", 32, "always")):
        found = json.loads(run("threshold", mock.url, word, "--json").stdout)
        assert (str(found["threshold"]), found["previous"]) == (word, previous)
        assert mock.threshold == stored

    run("threshold", mock.url, "off", expect=2)
    assert "not a threshold" in refused(patchkit.threshold, mock.url, -1)
    assert "threshold of 0" in refused(patchkit.threshold, serve(launched_with=0).url, 4)
    assert mock.threshold == 32


def test_auto_is_set_and_a_sweep_restores_it(serve):
    mock = serve()

    assert "auto: speculates where" in run("threshold", mock.url, "auto").stdout
    assert patchkit.sweep(mock.url, batches=[1], **QUICK).original == "auto"
    assert mock.threshold == "auto"


def test_other_traffic_is_seen_when_the_newer_load_route_fails(serve):
    overrides = {"/v1/loads": (500, {}), "/get_load": (200, [{"num_reqs": 3}])}

    assert "other requests (3)" in refused(patchkit.sweep, serve(overrides=overrides).url)


def test_status_of_a_server(serve):
    mock = serve(launched_with="auto", ranks=2)

    shown = run("status", mock.url, "spec-disable").stdout
    found = json.loads(run("status", mock.url, "--json").stdout)

    assert "rank 1: off; 1,200 steps skipped; so far chosen for batches up to 11" in shown
    assert found["patches"] == [{"name": "spec-disable", "state": "applied"}]
    assert found["threshold"] == "auto"
    assert found["ranks"] == [{"threshold": 11, "drafting": False, "skipped_steps": 1200}] * 2


def test_status_of_a_server_fails_only_if_the_missing_patch_was_named(serve):
    url = serve(patched=False).url

    assert "absent spec-disable" in run("status", url).stdout
    run("status", url, "spec-disable", expect=1)
    run("status", url, "json-args", expect=2)
    run("status", url, "--target", ".", expect=2)


@pytest.mark.parametrize("address", ["127.0.0.1:30000", "localhost:8000/v1", "[::1]:8000"])
def test_status_of_an_address_without_a_scheme(address):
    assert f"add the scheme: http://{address}" in run("status", address, expect=2).stderr


def test_the_library_works_inside_an_event_loop_as_in_a_notebook(serve):
    async def cell():
        return patchkit.threshold(serve().url)

    assert asyncio.run(cell()).value == 7


def test_a_proxy_of_the_environment_is_not_given_the_key(serve, monkeypatch):
    server, proxy = serve(api_key="s3cret"), serve()
    monkeypatch.setenv("SGLANG_API_KEY", "s3cret")
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")

    assert patchkit.threshold(server.url).value == 7
    assert not proxy.authorizations
