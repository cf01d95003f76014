"""Lets SGLang import and start without a GPU. The scheduler and the workers stay its own.

Its small Triton index kernels need no stand-in: they run under TRITON_INTERPRET=1.
"""

import os
import re
import sys
from inspect import getsource
from itertools import chain, repeat
from pathlib import Path
from types import ModuleType
from unittest.mock import Mock, patch

from absent import AbsentModule, stand_in_for
from hooks import around, on_import

# sgl_kernel needs libcuda. Without scalar_type, SGLang uses its own pure-Python types.
stand_in_for("sgl_kernel", "cpu_trees", missing=["sgl_kernel.scalar_type"])


@on_import("torch")
def without_streams(torch):
    torch.cuda.synchronize = torch.Tensor.record_stream = lambda *args, **kwargs: None


@on_import("torch")
def ranks_meet_in_a_file(torch):
    """torch's TCP store listens on every interface, whatever address it is given."""

    @around(torch.distributed, "init_process_group")
    def start(original, *args, init_method, **kwargs):
        port = init_method.rpartition(":")[2]
        folder = Path(os.environ["PASSES_FILE"]).parent
        return original(*args, init_method=f"file://{folder}/ranks-{port}", **kwargs)


@on_import("sglang.srt.layers.rotary_embedding", "sglang.srt.layers.rotary_embedding.base")
def native_rope(module):
    module._is_cpu = True
    if "from vllm" in getsource(module):  # for a kernel that a CPU does not call

        @around(module.RotaryEmbedding, "__init__")
        def build(original, *args, **kwargs):
            sys.modules["vllm._custom_ops"] = AbsentModule("vllm._custom_ops")
            original(*args, **kwargs)
            del sys.modules["vllm._custom_ops"]


@on_import(
    "sglang.srt.speculative.eagle_info_v2",
    "sglang.srt.speculative.triton_ops.cache_locs",
    "sglang.kernels.ops.speculative.cache_locs",
)
def triton_cache_locations(module):
    module._is_hip = True
    if verify_input := getattr(module, "EagleVerifyInputV2Mixin", None):

        @around(verify_input, "sample")
        def sample(original, *args, **kwargs):
            with patch.object(module, "_is_hip", False):  # or it would always be greedy
                return original(*args, **kwargs)


@on_import("sglang.srt.distributed.device_communicators.pynccl")
def gloo_only(module):
    def unavailable(self, *args, **kwargs):
        self.available, self.disabled = False, True

    module.PyNcclCommunicator.__init__ = unavailable


@on_import("sglang.srt.distributed.parallel_state")
def collectives_without_cuda_operators(module):
    """Flat, since gloo compares shapes where NCCL counts elements."""
    for name in ("all_gather_into_tensor", "reduce_scatter_tensor", "all_to_all_single"):

        @around(module, f"reg_{name}")
        def call(original, output, source, group_name, method=f"_{name}"):
            getattr(module._groups[group_name](), method)(output.view(-1), source.reshape(-1))


@on_import("sglang.srt.speculative.eagle_info")
def idle_ranks_without_graphs(module):
    """Even unpatched, the Triton backend of 1.0.1 looks for this on a padded idle rank."""
    module.EagleVerifyInput.kv_indptr = None


@on_import("sglang.srt.arg_groups.speculative_hook")
def dflash_on_any_device(module):
    @around(module, "_handle_dflash")
    def handle(original, arguments):
        platform = Mock(is_out_of_tree=Mock(side_effect=chain([True], repeat(False))))
        with patch.object(module, "current_platform", platform, create=True):
            original(arguments)


@on_import("sglang.srt.speculative.dflash_worker_v2")
def dflash_kernels_as_on_a_gpu(module):
    @around(module.DFlashWorkerV2, "__init__")
    def build(original, self, *args, **kwargs):
        original(self, *args, **kwargs)
        self._use_triton_prepare_block = self._use_triton_accept_bonus = True


@on_import("sglang.srt.layers.torchao_utils")
def no_quantization(module):
    module.apply_torchao_config_to_model = lambda model, *args, **kwargs: model


@on_import("sglang.srt.utils")
def own_layers(module):
    """Up to 0.5.7 these modules take their layers from vLLM on a device that they do not know."""
    layers = ("sglang.srt.layers.activation", "sglang.srt.layers.layernorm")
    if "from vllm" in (Path(module.__file__).parents[1] / "layers/activation.py").read_text():
        module.is_xpu = lambda: sys._getframe(1).f_globals["__name__"] in layers


@on_import("sglang.srt.constrained.xgrammar_backend")
def grammar_masks(module):
    from xgrammar import apply_token_bitmask_inplace

    def apply(self, logits, vocab_mask):
        apply_token_bitmask_inplace(logits, vocab_mask, backend="torch_native")

    module.XGrammarGrammar.apply_vocab_mask = apply


@on_import("triton.runtime.interpreter")
def interpret_faster(module):
    """Triton redefines its language for each launch, which takes longer than these kernels do."""
    redefine, done = module._patch_lang, set()

    def redefine_once(function):
        if function.__module__ not in done:
            done.add(function.__module__)
            redefine(function)
        return module._LangPatchScope()

    module._patch_lang = redefine_once


@on_import("sglang.srt.arg_groups.speculative_hook")
def overlap_as_on_a_gpu(module):
    module._disable_overlap_schedule_for_cpu = lambda server_args: None


@on_import(
    "sglang.srt.speculative.spec_utils",
    "sglang.srt.speculative.eagle_draft_cuda_graph_runner",
    "sglang.srt.speculative.eagle_draft_extend_cuda_graph_runner",
)
def cpu_where_the_first_releases_say_cuda(module):
    import torch

    def arange(*args, device=None, **kwargs):
        return torch.arange(*args, **kwargs)

    if re.search(r'torch.device\("cuda"\)|step=topk, device="cuda"', getsource(module)):
        module.torch, module._is_hip = ModuleType("torch"), True
        vars(module.torch).update(vars(torch), device=lambda _: torch.device("cpu"), arange=arange)


@on_import("sglang.srt.utils.common", "sglang.srt.utils.device")
def memory_of_a_gpu(module):
    @around(module, "get_device_memory_capacity")
    def capacity(original, *args, **kwargs):
        return int(os.environ.get("GPU_MIB", 0)) or original(*args, **kwargs)
