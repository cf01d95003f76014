"""launch_driver.py GPU: runs in the engine's environment, on a CPU that pretends to be that GPU.

It reads lists of arguments for `vllm serve` as JSON, and builds the engine's whole configuration
from each. It prints a line for each, with the error or a few facts about the result.
"""

import json
import sys
import traceback

import fake_cuda
import vllm_stand_ins  # noqa: F401
from absent import stand_in_for
from hooks import on_import

stand_in_for("vllm.third_party.deep_gemm")

# The compute capability, and the instruction set of AMD's.
GPUS = {
    "H100": (9, 0, None),
    "B200": (10, 0, None),
    "MI300X": (9, 4, "gfx942"),
    "MI355X": (9, 5, "gfx950"),
}


def pretend_to_be(name):
    gpu = fake_cuda.H100
    gpu.name = name
    gpu.major, gpu.minor, gpu.gcnArchName = GPUS[name]

    @on_import("vllm.platforms.cuda")
    def a_node_of_eight(module):
        module.CudaPlatform.device_count = staticmethod(lambda: 8)

    @on_import("torch")
    def build(torch):
        if gpu.gcnArchName:
            torch.version.hip, torch.version.cuda = "7.0", None

    @on_import("vllm.platforms")
    def platform(module):
        if gpu.gcnArchName:
            module.resolve_current_platform_cls_qualname = lambda: (
                "vllm.platforms.rocm.RocmPlatform"
            )


def facts_of(config):
    from vllm.platforms import current_platform

    speculation = config.speculative_config
    return {
        "method": speculation.method,
        "hybrid": config.model_config.is_hybrid,
        "moe": config.model_config.is_moe,
        "multi_module_mtp": speculation.use_multi_module_mtp(),
        "data_parallel": config.parallel_config.data_parallel_size > 1,
        "rocm": current_platform.is_rocm(),
        "threshold": getattr(config, "speculative_disable_batch_threshold", None),
        "most_requests_in_a_graph": config.compilation_config.max_decode_cudagraph_capture_requests,
    }


def resolve(words):
    from vllm import AsyncEngineArgs
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser, serve = FlexibleArgumentParser(), ServeSubcommand()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))
    parsed = parser.parse_args(["serve", *words])
    serve.validate(parsed)
    parsed.model = parsed.model_tag
    arguments = AsyncEngineArgs.from_cli_args(parsed)
    return facts_of(arguments.create_engine_config(UsageContext.OPENAI_API_SERVER))


if __name__ == "__main__":
    pretend_to_be(sys.argv[1])
    for words in json.load(sys.stdin):
        try:
            reply = resolve(words)
        except Exception as error:
            traceback.print_exc()
            reply = {"error": " ".join(str(error).split(" [type=")[0].split())}
        print("\nreply", json.dumps(reply), flush=True)
