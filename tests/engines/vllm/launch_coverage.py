"""launch_coverage.py LAUNCHES.tsv: how many published vLLM launches spec-disable accepts.

Each row goes through `vllm serve`'s own parser and configuration, in a patched copy of the newest
release, with a threshold set. No weights load. A row records only what matters to the patch, so the
rest is filled in: every parallel size is 2, and there are 3 drafts unless it says otherwise.

scripts/launch-coverage runs it, with the project's Python and with PATCHKIT_ENGINE_PYTHON set.
"""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from copies import patched_copy  # noqa: E402
from jobs import FLAG, OFFLINE, SHARED  # noqa: E402
from make_published import save_draft, save_target  # noqa: E402
from releases import ONE_OF_EACH_VARIANT, Release  # noqa: E402

OPTIONS = {
    "TP": "",
    "only": "",
    "ROCm": "",
    "PD": '--kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_consumer"}',
    "dp>1": "--data-parallel-size 2 --enable-expert-parallel",
    "pp>1": "--pipeline-parallel-size 2",
    "dcp": "--decode-context-parallel-size 2",
    "scheduler-cls": "--scheduler-cls vllm.v1.core.sched.async_scheduler.AsyncScheduler",
}


def read_rows(path):
    with open(path, newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        return [row for row in rows if row["framework"] == "vllm"]


def gpu_of(row):
    """InferenceX has it in each file's name. vLLM's own recipes are taken for Hopper."""
    if "ROCm" in row["relevant flags"]:
        return "MI300X" if "mi300x" in row["source"] else "MI355X"
    return "B200" if re.search("b[23]00", row["source"]) else "H100"


def arguments_of(row, folder):
    words = [str(save_target(row["model"], folder)), "--trust-remote-code", "--skip-tokenizer-init"]
    words += ["--tensor-parallel-size", "2", FLAG, "8"]
    speculation = {"method": row["method"], "num_speculative_tokens": 3}
    if draft := save_draft(row["model"], row["method"], folder):
        speculation["model"] = str(draft)
    for flag in row["relevant flags"].split():
        if flag.startswith("k="):
            speculation["num_speculative_tokens"] = int(flag.removeprefix("k="))
        else:
            words += OPTIONS[flag].split()
    return [*words, "--speculative-config", json.dumps(speculation)]


def resolve(python, tree, gpu, launches, scratch):
    """What vLLM makes of each list of arguments on that GPU: see launch_driver.py."""
    path = os.pathsep.join(map(str, (SHARED / "gpu_kit" / "shim", SHARED / "shim", tree)))
    environment = os.environ | OFFLINE | {"PYTHONPATH": path, "VLLM_NO_USAGE_STATS": "1"}
    environment |= {"VLLM_CACHE_ROOT": str(scratch / "cache"), "HF_HOME": str(scratch / "hub")}
    environment |= {"VLLM_HOST_IP": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    command = [python, HERE / "launch_driver.py", gpu]
    done = subprocess.run(
        command, input=json.dumps(launches), env=environment, capture_output=True, text=True
    )
    replies = re.findall("^reply (.*)", done.stdout, re.MULTILINE)
    if len(replies) != len(launches):
        raise RuntimeError(f"the driver failed on {gpu}:\n{done.stderr[-3000:]}")
    return list(map(json.loads, replies))


def why_not_served(row, resolved):
    if "error" in resolved:
        return resolved["error"]
    # A stand-in config.json that vLLM took for something simpler would pass for the wrong reason.
    kind, flags = row["architecture class"], row["relevant flags"]
    expected = {
        "method": row["method"],
        "hybrid": "hybrid" in kind,
        "moe": "MoE" in kind,
        "multi_module_mtp": "multi-module" in kind and "k=1" not in flags.split(),
        "data_parallel": "dp>1" in flags,
        "rocm": "ROCm" in flags,
        "threshold": 8,
    }
    wrong = {name: resolved[name] for name, value in expected.items() if resolved[name] != value}
    return f"not the launch that the row describes: {wrong}" if wrong else None


def main(path):
    rows, served = read_rows(path), 0
    with TemporaryDirectory() as name:
        scratch = Path(name)
        tree = patched_copy(Release(ONE_OF_EACH_VARIANT[-1]), scratch, "spec-disable")
        for gpu in sorted(set(map(gpu_of, rows))):
            chosen = [row for row in rows if gpu_of(row) == gpu]
            launches = [arguments_of(row, scratch / "models") for row in chosen]
            results = resolve(os.environ["PATCHKIT_ENGINE_PYTHON"], tree, gpu, launches, scratch)
            for row, resolved in zip(chosen, results, strict=True):
                if reason := why_not_served(row, resolved):
                    launch = row["model"], row["method"], row["relevant flags"], gpu
                    print(f"{', '.join(launch)}: {reason}", flush=True)
                else:
                    served += 1
    print(f"vllm {served}/{len(rows)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} LAUNCHES.tsv")
    main(sys.argv[1])
