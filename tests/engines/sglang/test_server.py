"""The operator's job through launch_server and HTTP: apply, serve, choose N, revert."""

import re
import shutil

import pytest
from harness import GRAPHS, requests
from loopback import spec_disable_metrics
from proof import GATED, assert_gated, assert_plain_tokens
from server import ADMIN_KEY, KEY, launched

from support import cli, cli_json, commit_all, git


@pytest.fixture(scope="module")
def server(release, stock, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    root = folder / "checkout"
    shutil.copytree(release.package, root / "python/sglang", ignore=shutil.ignore_patterns("*.pyc"))
    (root / ".gitignore").write_text("__pycache__/\n")
    commit_all(root)
    environment = stock.environment_for(root / "python") | {"XDG_STATE_HOME": str(folder)}

    target = ("--target", root, "--python", release.python, "--verify", "import")
    result = cli_json("apply", "spec-disable", *target, **environment)
    assert set(result["verified"].values()) == {"imported"}
    assert list(result["checks"].values()) == ["passed"]

    options = f"{GATED} --admin-api-key {ADMIN_KEY}" if release.since("1.0.1") else GATED
    arguments = stock.arguments(f"{options} --enable-metrics", "EAGLE", graphs=True)
    with launched(release.python, arguments, environment | GRAPHS, folder) as server:
        yield server

    cli("revert", **environment)
    assert git(root, "status", "--porcelain") == ""


@pytest.fixture(autouse=True)
def admin_key(monkeypatch):
    monkeypatch.setenv("SGLANG_ADMIN_API_KEY", ADMIN_KEY)


@pytest.fixture
def live(server):
    yield server
    cli("threshold", server.url, "2")


def test_apply_serve_revert(server, stock):
    run = server.run(requests())

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert re.findall(r"spec-disable: drafting (\w+)", run.log)[:3] == ["stops", "off", "on"]


def test_status_names_the_server_and_its_workers_once_the_tree_is_newer(server):
    root = server.folder / "checkout"
    assert cli_json("status", "--target", root)["notes"] == []

    (root / "python/sglang/srt/server_args.py").touch()

    [note] = cli_json("status", "--target", root)["notes"]
    assert note.startswith("restart the server")
    pids = re.findall(r"\d+", note)
    assert str(server.pid) in pids
    assert len(pids) >= 3  # with its scheduler and its detokenizer


@pytest.mark.parametrize(
    ("setting", "sizes_that_draft"),
    [("always", {1, 2, 3, 4, 5}), ("never", set()), ("4", {1, 2, 3, 4})],
)
def test_the_threshold_changes_live(live, stock, setting, sizes_that_draft):
    cli("threshold", live.url, setting)
    run = live.run(requests())

    assert str(cli_json("threshold", live.url)["threshold"]) == setting
    assert_plain_tokens(run, stock)
    assert all(step.drafted == (step.size in sizes_that_draft) for step in run.steps)
    assert {1, 5} <= {step.size for step in run.steps}


def test_metrics_and_status_follow_the_gate(live):
    before = spec_disable_metrics(live.url, "sglang")
    run = live.run(requests())
    after, status = spec_disable_metrics(live.url, "sglang"), cli_json("status", live.url)
    cli("threshold", live.url, "never")
    changed = spec_disable_metrics(live.url, "sglang")

    skipped = after["skipped_steps_total"]
    assert skipped - before["skipped_steps_total"] == sum(not step.drafted for step in run.steps)
    assert status["ranks"] == [{"threshold": 2, "drafting": True, "skipped_steps": skipped}]
    assert (after["threshold"], after["drafting"]) == (2, 1)
    assert (changed["threshold"], changed["drafting"]) == (-1, 0)


def test_auto_is_switched_on_live(live, stock):
    cli("threshold", live.url, "auto")
    run = live.run(requests())

    assert cli_json("status", live.url)["threshold"] == "auto"
    assert_plain_tokens(run, stock)
    assert {step.drafted for step in run.steps} == {True, False}


def test_a_change_reaches_requests_that_are_running(live, stock):
    load = requests([(0, 200)])
    run = live.run_while_changing(load, [-1, 0])

    assert_plain_tokens(run, stock, load=load)
    assert {step.drafted for step in run.steps} == {True, False}


@pytest.mark.parametrize("changes", [{KEY: -3}, {KEY: 1.5}, {KEY: 3, "pp_max_micro_batch_size": 1}])
def test_a_bad_change_is_refused(server, changes):
    assert server.post("/set_internal_state", {"server_args": changes}) == [False]
    assert cli_json("threshold", server.url)["threshold"] == 2


def test_sweep(server, tmp_path):
    (tmp_path / "prompts").write_text("".join(f"prompt number {n}\n" for n in range(8)))
    options = ("--max-batch", "4", "--tokens", "24", "--repeats", "1")
    result = cli_json("sweep", server.url, "--prompts", tmp_path / "prompts", *options)

    assert {1, 2, 4} <= {level["batch"] for level in result["levels"]}
    assert "does not report its load" not in str(result["notes"])
    assert cli_json("threshold", server.url)["threshold"] == 2


def test_graphs_captured_anew_by_a_weight_update_get_new_narrow_ones(server, stock):
    runner = (stock.release.package / "srt/model_executor/model_runner.py").read_text()
    if stock.release.since("0.5.10") and "def recapture_decode_cuda_graph" not in runner:
        pytest.skip("SGLang's own recapture fails on the draft model")
    update = {"model_path": str(stock.models / "target"), "recapture_cuda_graph": True}
    assert server.post("/update_weights_from_disk", update)["success"]
    before = (server.folder / "log").read_text()
    run = server.run(requests())

    assert "Capturing batches" in run.log.removeprefix(before)
    assert_plain_tokens(run, stock)
    assert_gated(run)
