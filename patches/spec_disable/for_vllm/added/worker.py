"""Start-up checks of --speculative-disable-batch-threshold that only a worker can make.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from datetime import timedelta
from typing import Any

import torch.distributed as dist
from vllm.config.spec_disable_args import ADMIN_KEY, FLAG
from vllm.logger import init_logger
from vllm.v1.core.sched.spec_disable_ranks import mismatched_ranks

logger = init_logger(__name__)

# The ranks have just set up their process groups together, so none is far behind.
WAIT_FOR_RANKS = timedelta(seconds=30)


def check_ranks(config: Any) -> None:
    """Refuse to start if a rank is unpatched or has another threshold: all ranks would hang."""
    threshold = config.speculative_disable_batch_threshold
    if threshold == 0:
        return
    # A threshold that can change has other CUDA graphs, which the ranks capture together.
    has_key = config.spec_disable_can_change and threshold != "auto"
    launch = f"{threshold} with {ADMIN_KEY}" if has_key else str(threshold)
    if mismatched := mismatched_ranks(launch, WAIT_FOR_RANKS):
        raise ValueError(
            f"{FLAG} is {launch} here, but not on rank {', '.join(mismatched)}. "
            "Apply spec-disable on every node, launch each with the same value, and set "
            f"{ADMIN_KEY} on all of them or on none."
        )


def check_graphs(config: Any) -> None:
    """Warn if steps without drafts get no CUDA graph, once the worker has chosen its mode."""
    if config.speculative_disable_batch_threshold == 0 or dist.get_rank() != 0:
        return
    # Full decode graphs have the one width of a step with drafts, unless a table adds others.
    table = getattr(config.speculative_config, "num_speculative_tokens_per_batch_size", None)
    if not table and config.compilation_config.cudagraph_mode.name == "FULL_DECODE_ONLY":
        logger.warning(
            "spec-disable: under cudagraph_mode FULL_DECODE_ONLY, steps without drafts run without "
            "CUDA graphs. FULL_AND_PIECEWISE has graphs for them"
        )
