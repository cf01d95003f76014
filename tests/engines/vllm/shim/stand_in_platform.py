"""A platform that runs vLLM's GPU worker and GPU model runners on CPU tensors.

vLLM's own CPU platform would not do: it turns async scheduling and CUDA graphs off.
"""

import torch
from vllm.platforms.interface import Platform, PlatformEnum


class StandInPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"
    dispatch_key = "CPU"
    dist_backend = "gloo"
    simple_compile_backend = "eager"

    @classmethod
    def check_and_update_config(cls, config):
        if config.parallel_config.worker_cls == "auto":
            config.parallel_config.worker_cls = "vllm.v1.worker.gpu_worker.Worker"

    @classmethod
    def get_attn_backend_cls(cls, *args, **kwargs):
        return "vllm.v1.attention.backends.triton_attn.TritonAttentionBackend"

    @classmethod
    def get_static_graph_wrapper_cls(cls):
        return "vllm.compilation.cuda_graph.CUDAGraphWrapper"

    @classmethod
    def support_static_graph_mode(cls):
        return True

    @classmethod
    def support_hybrid_kv_cache(cls):
        return True

    @classmethod
    def opaque_attention_op(cls):
        return True

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def set_device(cls, device):
        pass

    @classmethod
    def is_pin_memory_available(cls):
        return False

    @classmethod
    def manual_seed_all(cls, seed):
        torch.manual_seed(seed)

    @classmethod
    def num_compute_units(cls, device_id=0):
        return 1

    @classmethod
    def get_current_memory_usage(cls, device=None):
        return 0

    @classmethod
    def get_device_name(cls, device_id=0):
        return "cpu"

    @classmethod
    def graph_pool_handle(cls):
        return None

    @classmethod
    def get_accelerator_view_from_cpu_tensor(cls, tensor):
        return tensor
