"""launch_coverage.py LAUNCHES.TSV: how many published SGLang launches spec-disable accepts.

Each row becomes a command line with a threshold. The newest SGLang, patched, resolves and checks it
as a launch does before it loads weights, on faked hardware and with a config.json of the row's
architecture. No engine starts: the other files here show that what passes also works.
"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import releases  # noqa: E402
from architectures import write_config  # noqa: E402
from copies import patched_copy  # noqa: E402
from jobs import FLAG, OFFLINE, SHARED  # noqa: E402
from published_models import PUBLISHED, draft_of  # noqa: E402

NEWEST = "1.0.1"
OPTIONS_OF_FLAG = {
    "TP": "",
    "only": "",
    "ROCm": "",
    "PD": "",
    "dp-attention": "--attn-dp-size 8",
    "a2a": "--moe-a2a-backend deepep",
    "moe-dense-tp": "--moe-dense-tp-size 1",
}
THREE_DRAFTS = (
    "--speculative-num-steps 3 --speculative-eagle-topk 1 --speculative-num-draft-tokens 4"
)


def hardware_of(row):
    if "ROCm" in row["relevant flags"]:
        return "MI355X"
    return "B200" if re.search("b[23]00", row["source"]) else "H200"


def command_lines(row, folder):
    """One for each server of the launch, since PD has two."""
    model, method, flags = row["model"], row["method"], row["relevant flags"].split()
    target = write_config(folder / "target", PUBLISHED[model])
    words = ["--model-path", str(target), "--tp-size", "8", FLAG, "16"]
    words += ["--speculative-algorithm", method]
    if draft := draft_of(model, method):
        words += ["--speculative-draft-model-path", str(write_config(folder / "draft", draft))]
    if method not in ("DFLASH", "DSPARK"):
        words += THREE_DRAFTS.split()
    if "multi-module MTP" in row["architecture class"]:
        words.append("--enable-multi-layer-eagle")
    for flag in flags:
        words += OPTIONS_OF_FLAG[flag].split()
    # A row does not name its all-to-all backend. DeepSeek-V4's recipes for Blackwell use this one.
    if "a2a" in flags and model == "DeepSeek-V4" and hardware_of(row) == "B200":
        words += ["--moe-a2a-backend", "megamoe"]
    if "PD" in flags:
        return [[*words, "--disaggregation-mode", mode] for mode in ("prefill", "decode")]
    return [words]


def refusals(launches, folder):
    """For each (hardware, command lines), the first error, or None if all its checks passed."""
    python = os.environ["PATCHKIT_ENGINE_PYTHON"]
    release = releases.installed_beside(python, NEWEST)
    tree = patched_copy(release, folder, "spec-disable")
    path = (SHARED / "gpu_kit/shim", SHARED / "shim", tree, *release.libraries)
    environment = os.environ | OFFLINE | {"SGLANG_HOST_IP": "127.0.0.1"}
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, path)), "GPU_KIT_SHIMS": "fake_cuda"}
    (folder / "launches.json").write_text(json.dumps(launches))
    checker = subprocess.run(
        [python, HERE / "launch_checker.py", folder],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if checker.returncode:
        sys.exit(f"SGLang's checks could not be run:\n{checker.stderr[-4000:]}")
    return [json.loads((folder / f"{number}.json").read_text()) for number in range(len(launches))]


def main(table):
    with open(table, newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["framework"] == "sglang"]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            launches = [
                (hardware_of(row), command_lines(row, Path(scratch, f"row-{number}")))
                for number, row in enumerate(rows)
            ]
        except KeyError as unknown:
            sys.exit(f"{table} names {unknown}: add it to published_models.py or OPTIONS_OF_FLAG")
        reasons = refusals(launches, Path(scratch))
    for row, reason in zip(rows, reasons, strict=True):
        if reason is not None:
            print(f"{row['model']}, {row['method']}, {row['relevant flags']}: {reason}")
    print(f"sglang {reasons.count(None)}/{len(rows)}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or "PATCHKIT_ENGINE_PYTHON" not in os.environ:
        sys.exit("usage: PATCHKIT_ENGINE_PYTHON=PYTHON launch_coverage.py LAUNCHES.TSV")
    main(sys.argv[1])
