"""Skips drafting while the decode batch is above --speculative-disable-batch-threshold.

A skipped step verifies a tree that is only its root: one token a request, as in plain decoding.
The worker's usual draft-extend follows, so the draft model's cache stays in step. Leaving the
speculative path altogether is not possible, as the scheduler's bookkeeping depends on it.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from sglang.srt.model_executor.forward_batch_info import CaptureHiddenMode
from sglang.srt.speculative.eagle_info import EagleVerifyInput
from sglang.srt.speculative.eagle_info_v2 import assign_extend_cache_locs_func

logger = logging.getLogger(__name__)


def install(worker: Any) -> None:
    """Give a speculative worker its gate, once its models and graphs are ready."""
    args = worker.server_args
    threshold = args.speculative_disable_batch_threshold
    if threshold == 0:
        return
    if not hasattr(worker, "spec_gate"):
        raise ValueError(f"spec-disable has no hooks in {type(worker).__name__}")
    gate = DefaultGate(worker) if args.disable_overlap_schedule else OverlapGate(worker)
    worker.spec_gate = gate
    if gate.runner.tp_rank != 0:
        return
    most = worker.target_worker.max_running_requests
    if threshold < most:
        logger.info("spec-disable: drafting stops above a decode batch of %d", threshold)
    else:
        logger.warning(
            "spec-disable: drafting stops above a decode batch of %d, which is never reached with "
            "--max-running-requests %d",
            threshold,
            most,
        )


class Gate:
    """Stands in for a worker's `draft` and `verify`, and passes them on for small batches."""

    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self.runner = worker.target_worker.model_runner
        self.threshold = worker.server_args.speculative_disable_batch_threshold
        self.skipping = False
        self._log = SwitchLog()
        self._build_narrow_target()

    def decide(self, batch: Any) -> None:
        """Tensor-parallel ranks see the same batch, so they all decide alike."""
        size = len(batch.seq_lens)
        self.skipping = size > self.threshold
        if self.runner.tp_rank == 0:
            self._log.observe(self.skipping, size)

    @contextmanager
    def narrow(self) -> Iterator[None]:
        """Make the worker and the target one token wide."""
        if self.runner.graph_runner is not self._wide_graphs:  # a weight update captured anew
            self._build_narrow_target()
        with (
            _override(self.runner, attn_backend=self._backend, graph_runner=self._graphs),
            _override(self.worker, speculative_num_steps=0, speculative_num_draft_tokens=1),
        ):
            yield

    def _build_narrow_target(self) -> None:
        """Attention backends and graphs fix their width when built, so the target needs two."""
        runner = self.runner
        self._wide_graphs, self._graphs = runner.graph_runner, None
        captured = runner.graph_runner.capture_bs if runner.graph_runner else []
        sizes = [size for size in captured if size > self.threshold]
        with (
            _override(
                runner.server_args,
                speculative_num_steps=0,
                speculative_eagle_topk=1,
                speculative_num_draft_tokens=1,
                cuda_graph_bs=sizes,
            ),
            _override(
                runner,
                init_new_workspace=True,
                attn_backend=None,
                graph_runner=None,
                graph_mem_usage=0,
            ),
        ):
            self._backend = runner.attn_backend = runner._get_attention_backend(True)
            if sizes:
                runner.init_device_graphs()
                self._graphs = runner.graph_runner
        if sizes and runner.eagle_use_aux_hidden_state:  # capturing resets these to the default
            runner.model.set_eagle3_layers_to_capture(runner.eagle_aux_hidden_state_layer_ids)


class DefaultGate(Gate):
    """For EAGLEWorker and StandaloneWorker."""

    def draft(self, batch: Any) -> Any:
        self.decide(batch)
        if not self.skipping:
            return self.worker.draft(batch)
        # The bookkeeping that drafting would have done.
        batch.maybe_evict_swa()
        for request in batch.reqs:
            request.decode_batch_idx += 1
        tree = _root_only(batch)
        penalizers = batch.sampling_info.penalizer_orchestrator
        if penalizers.is_required:
            penalizers.cumulate_output_tokens(tree.draft_token)
        batch.seq_lens_sum = tree.seq_lens_sum
        return tree

    def verify(self, batch: Any, tree: Any) -> Any:
        if not self.skipping:
            return self.worker.verify(batch, tree)
        with self.narrow():
            return self.worker.verify(batch, tree)


class OverlapGate(Gate):
    """For EAGLEWorkerV2 and StandaloneWorkerV2."""

    def draft(self, batch: Any) -> Any:
        self.decide(batch)
        return _root_only(batch) if self.skipping else self.worker.draft_worker.draft(batch)

    def verify(self, batch: Any) -> Any:
        if not self.skipping:
            return self.worker.verify(batch)
        with self.narrow():
            result = self.worker.verify(batch)
        # The draft-extend and the scheduler index by the full width, and use the accepted part.
        width, logits = self.worker.speculative_num_draft_tokens, result.logits_output
        result.next_token_ids = result.next_token_ids.repeat_interleave(width)
        logits.hidden_states = logits.hidden_states.repeat_interleave(width, dim=0)
        batch.out_cache_loc = assign_extend_cache_locs_func(
            req_pool_indices=batch.req_pool_indices,
            req_to_token=self.worker.req_to_token_pool.req_to_token,
            start_offset=batch.seq_lens,
            end_offset=batch.seq_lens + width,
            batch_size=len(batch.seq_lens),
            draft_token_num=width,
            device=batch.seq_lens.device,
        )
        return result


class SwitchLog:
    """Logs switches, a few a minute: a batch at the threshold can switch at every step."""

    LINES, SECONDS = 4, 60.0

    def __init__(self) -> None:
        self._skipping = False
        self._unlogged = self._lines_left = 0
        self._window_end = float("-inf")

    def observe(self, skipping: bool, size: int) -> None:
        self._unlogged += skipping != self._skipping
        self._skipping = skipping
        if not self._unlogged:
            return
        if (now := time.monotonic()) >= self._window_end:
            self._window_end, self._lines_left = now + self.SECONDS, self.LINES
        if self._lines_left:
            state = "off" if skipping else "on"
            more = f" ({self._unlogged} switches since the last line)" * (self._unlogged > 1)
            logger.info("spec-disable: drafting %s at batch size %d%s", state, size, more)
            self._unlogged, self._lines_left = 0, self._lines_left - 1


def _root_only(batch: Any) -> Any:
    """What `draft` returns, for trees that hold only each request's last accepted token."""
    size, device = len(batch.seq_lens), batch.seq_lens.device
    total = int(batch.seq_lens_cpu.sum())
    no_child, no_sibling = torch.full((2, size, 1), -1, dtype=torch.long, device=device)
    return EagleVerifyInput(
        draft_token=batch.spec_info.verified_id.to(torch.int64),
        custom_mask=torch.ones(total + size, dtype=torch.bool, device=device),
        positions=batch.seq_lens.to(torch.int64, copy=True),
        retrive_index=torch.arange(size, device=device).unsqueeze(1),
        retrive_next_token=no_child,
        retrive_next_sibling=no_sibling,
        retrive_cum_len=None,
        spec_steps=0,
        topk=1,
        draft_token_num=1,
        capture_hidden_mode=CaptureHiddenMode.FULL,
        seq_lens_sum=total,
        seq_lens_cpu=batch.seq_lens_cpu,
    )


@contextmanager
def _override(owner: object, **values: object) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(before)
