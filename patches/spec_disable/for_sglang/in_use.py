"""Where SGLang chooses among classes. A hook in one that it no longer chooses would do nothing."""

from patchkit import InUse

from .wiring import SCHEDULER, SPEC


def still_chosen(*workers: str) -> list[InUse]:
    """The scheduler and the worker of each supported algorithm must be the ones with hooks."""
    factories = ("SpeculativeAlgorithm.create_worker", "_create_eagle_worker")
    no_other_algorithm = {"self.is_*()": False, "*.enable_multi_layer_eagle": False}
    hooks = [f"{worker}.forward_batch_generation" for worker in workers]
    claims = [
        InUse(
            hooks,
            chosen_in=[f"{SPEC}.spec_info:{factory}" for factory in factories],
            given={algorithm: True, **no_other_algorithm},
        )
        for algorithm in ("self.is_eagle()", "self.is_eagle*()", "self.is_standalone()")
    ]
    start = f"{SCHEDULER}:run_scheduler_process"
    return [*claims, InUse([f"{SCHEDULER}:Scheduler"], chosen_in=[start], into="scheduler")]
