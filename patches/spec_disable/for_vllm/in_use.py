"""Where vLLM chooses among classes. A hook in one that it no longer chooses would do nothing."""

from patchkit import InUse

WORKER = "vllm.v1.worker.gpu_worker:Worker"
V2 = "vllm.v1.worker.gpu.spec_decode"
NO_OTHER_METHOD = {"*.use_*()": False, "*.uses_*()": False, "*.method == *": False}


def scheduler(hook: str) -> InUse:
    """The scheduler that vLLM chooses must have the hook."""
    return InUse([hook], chosen_in=["vllm.config.scheduler:SchedulerConfig.get_scheduler_cls"])


def runners(*hooks: str) -> InUse:
    """Every model runner that the worker can choose must have one of the hooks."""
    return InUse(
        hooks,
        chosen_in=[f"{WORKER}._make_model_runner", f"{WORKER}.init_device"],
        into="self.model_runner",
        given={"*.is_mm_encoder_only": False},
    )


def v1_drafter(drafter: str, chosen_if: str) -> InUse:
    """The V1 runner must choose `drafter` when the condition `chosen_if` holds."""
    return InUse(
        [f"{drafter}.propose"],
        chosen_in=["vllm.v1.worker.gpu_model_runner:GPUModelRunner.__init__"],
        into="self.drafter",
        given={chosen_if: True, **NO_OTHER_METHOD},
    )


def v2_drafter(drafter: str, chosen_if: str, *named_in: str) -> InUse:
    """The same for V2. From 0.34 the choice is in each method's config class, `named_in`."""
    return InUse(
        [f"{drafter}.propose"],
        chosen_in=[*named_in, f"{V2}:init_speculator"],
        into="speculator_class",
        given={chosen_if: True, **NO_OTHER_METHOD},
    )
