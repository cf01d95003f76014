"""Launches of published models, as far as their configuration, on a CPU posing as a GPU."""

import pytest
from jobs import FLAG
from launch_coverage import arguments_of, resolve, why_not_served
from releases import LIFTED_IN

HYBRID = {"model": "Kimi-K3", "method": "dspark", "relevant flags": ""}
EXPERTS = {"model": "GLM-4.5", "method": "mtp", "relevant flags": "dp>1"}
SYNC_EPLB = "--enable-eplb --eplb-config.use_async=false"


@pytest.fixture
def launch(release, python, patched, tmp_path):
    def launch(gpu, *launches, since=LIFTED_IN):
        if not release.since(since):
            pytest.skip("this is about later releases")
        arguments = [arguments_of(row, tmp_path) + options.split() for row, options in launches]
        return resolve(python, patched.import_root, gpu, arguments, tmp_path)

    return launch


@pytest.mark.parametrize(("flags", "since"), [("k=7", "0.34"), ("k=7 dp>1", LIFTED_IN)])
def test_gpt_oss_has_full_graphs_for_as_many_requests_as_without_speculation(launch, flags, since):
    row = {"model": "gpt-oss-120b", "method": "eagle3", "relevant flags": flags}
    most = "--max-num-seqs 1024"
    results = launch("H100", (row, most), (row, f"{most} {FLAG} 0"), since=since)

    assert [result["most_requests_in_a_graph"] for result in results] == [1024, 128]


def test_the_limits_of_hybrid_models_and_of_data_parallelism(launch):
    dspark = {"model": "GLM-5.2", "method": "dspark", "relevant flags": "dcp"}
    nemotron = {"model": "NVIDIA-Nemotron-3", "method": "mtp", "relevant flags": ""}
    refused = {
        "--use-replayssm": (HYBRID, "--use-replayssm"),
        "draft_model with a hybrid": (nemotron | {"method": "draft_model"}, ""),
        "eagle3 with a hybrid": (nemotron | {"method": "eagle3"}, ""),
        "--kv-transfer-config with a hybrid": (nemotron | {"relevant flags": "PD"}, ""),
        "dflash with data parallelism": (EXPERTS | {"method": "dflash"}, ""),
        "--monokernel": (nemotron, "--monokernel"),
        "--decode-context-parallel-size with DSpark": (dspark, ""),
        "--decode-context-parallel-size with a hybrid": (nemotron, "-tp 16 --nnodes 2 -dcp 2"),
        "--enable-dbo": (EXPERTS, "--enable-dbo --all2all-backend deepep_low_latency"),
        "--enable-eplb": (EXPERTS, "--enable-eplb"),
        "--enable-elastic-ep": (EXPERTS, "--enable-elastic-ep " + SYNC_EPLB),
        "--enable-fault-tolerance": (EXPERTS, "--enable-fault-tolerance --data-parallel-rank 0"),
    }
    results = dict(zip(refused, launch("H100", *refused.values()), strict=True))

    for reason, result in results.items():
        assert result["error"].startswith(f"{FLAG} does not support"), reason
        assert reason in result["error"]


def test_a_hybrid_model_on_rocm(launch):
    [result] = launch("MI355X", (HYBRID, ""))

    assert f"{FLAG} does not support a hybrid model on ROCm" in result["error"]


def test_a_row_does_not_count_if_vllm_takes_it_for_another_kind_of_model(launch):
    row = EXPERTS | {"architecture class": "attention, MoE"}
    [result] = launch("H100", (row, ""))

    assert why_not_served(row, result) is None
    assert "'hybrid': False" in why_not_served(row | {"architecture class": "hybrid, MoE"}, result)
