"""Compares the ranks' launch settings, since ranks that decide differently hang each other.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from contextlib import suppress
from datetime import timedelta

import torch.distributed as dist


def mismatched_ranks(launch: str, wait: timedelta) -> list[str]:
    """The ranks that report another `launch`, or none within `wait`.

    An unpatched rank would never join a collective, so the ranks compare through the shared store.
    """
    store = dist.distributed_c10d._get_default_store()
    keys = [f"spec-disable/{rank}" for rank in range(dist.get_world_size())]
    store.set(keys[dist.get_rank()], launch)
    with suppress(RuntimeError):  # not every kind of store raises DistStoreError at a timeout
        store.wait(keys, wait)
    return [
        str(rank)
        for rank, key in enumerate(keys)
        if not store.check([key]) or store.get(key).decode() != launch
    ]
