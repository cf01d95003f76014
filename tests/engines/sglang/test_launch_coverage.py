"""launch_coverage.py, on a table of its own."""

import launch_coverage
import pytest

pytestmark = pytest.mark.usefixtures("newest")

TABLE = """\
framework|source|model|architecture class|method|relevant flags
vllm|a recipe|Llama-3.1|attention|eagle3|TP only
sglang|a recipe|DeepSeek-R1|MLA, MoE|EAGLE|ROCm
sglang|a recipe for gb200|Qwen3.5 (MoE)|hybrid GDN, MoE|EAGLE|PD dp-attention a2a moe-dense-tp
sglang|a recipe|Qwen3.5 (MoE)|hybrid GDN, MoE|EAGLE|ROCm
sglang|a recipe|Gemma-4 (dense)|attention|NEXTN|TP only
sglang|a recipe|Llama-3.1|attention|NO-SUCH-METHOD|TP only
"""


def test_a_row_counts_only_if_sglang_and_the_patch_accept_it(tmp_path, capsys):
    (table := tmp_path / "launches.tsv").write_text(TABLE.replace("|", "\t"))

    launch_coverage.main(table)

    on_rocm, by_the_patch, by_sglang, total = capsys.readouterr().out.splitlines()
    assert "does not support a hybrid model on ROCm" in on_rocm
    assert "does not support --speculative-algorithm FROZEN_KV_MTP" in by_the_patch
    assert by_sglang.startswith("Llama-3.1, NO-SUCH-METHOD")
    assert total == "sglang 2/5"
