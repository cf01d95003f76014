"""Runs in the engine's environment, for `launch_coverage.py`: checks each launch in a fork."""

import json
import multiprocessing
import sys
import traceback
from pathlib import Path

from absent import stand_in_for

stand_in_for("sgl_kernel", missing=["sgl_kernel.scalar_type"])

import fake_cuda  # noqa: E402
import torch  # noqa: E402
from sglang.srt.arg_groups import memory_hook  # noqa: E402
from sglang.srt.models import registry  # noqa: E402, F401 (slow, so once for all forks)
from sglang.srt.runtime_context import override_platform  # noqa: E402
from sglang.srt.server_args import prepare_server_args  # noqa: E402
from sglang.srt.speculative import spec_disable_args  # noqa: E402

NVIDIA = {"is_cuda": True, "has_flashinfer": True}
# The compute capability, the GiB of memory, and SGLang's own names for the facts of a machine.
HARDWARE = {
    "H200": ((9, 0), 140, NVIDIA | {"is_sm90": True, "is_hopper_with_cuda_12_3": True}),
    "B200": (
        (10, 0),
        178,
        NVIDIA | {"is_sm100": True, "is_sm100_or_sm110": True, "is_blackwell": True},
    ),
    "MI355X": ((9, 5), 288, {"is_hip": True, "is_gfx95": True}),
}


def pretend_to_be(hardware):
    capability, gib, facts = HARDWARE[hardware]
    absent = {}
    for _, _, other_facts in HARDWARE.values():
        absent |= dict.fromkeys(other_facts, False)
    torch.cuda.get_device_capability = fake_cuda.returning(capability)
    memory_hook.get_device_memory_capacity = fake_cuda.returning(gib * 1024)
    sm = capability[0] * 10 + capability[1]
    override_platform(**absent | facts, device_capability=capability, device_sm=sm).install()


def refusal(hardware, words):
    """None only if SGLang's checks ran to their end, and the patch's were among them."""
    pretend_to_be(hardware)
    checked, check_support = [], spec_disable_args.check_support
    spec_disable_args.check_support = lambda *args, **kwargs: checked.append(
        check_support(*args, **kwargs)
    )
    try:
        arguments = prepare_server_args(words)
        arguments.resolve_once()
        arguments.check_server_args()
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return " ".join(f"{type(error).__name__}: {error}".split())
    return None if checked else "the patch's checks did not run"


def main(folder):
    launches = json.loads((folder / "launches.json").read_text())
    for number, (hardware, command_lines) in enumerate(launches):
        reasons = []
        for words in command_lines:
            with multiprocessing.get_context("fork").Pool(1) as fresh:
                reasons.append(fresh.apply_async(refusal, (hardware, words)).get(timeout=300))
        (folder / f"{number}.json").write_text(json.dumps(next(filter(None, reasons), None)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
