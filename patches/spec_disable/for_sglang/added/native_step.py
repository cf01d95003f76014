"""The skipped step on releases that have a zero-step path of their own, from 0.5.14.

The gate takes the place of --speculative-adaptive's controller, so SGLang itself builds the narrow
backends and graphs and the one-token tree.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import is_dataclass
from typing import Any

import torch
from sglang.srt import runtime_context
from sglang.srt.speculative import eagle_worker_v2
from sglang.srt.speculative.spec_disable_gate import ONE_TOKEN_WIDE, Gate, override


def gate_for(worker: Any) -> Gate:
    gate = worker.adaptive_controller = NativeGate(worker)
    if hasattr(runtime_context, "is_control_broadcast_local"):
        gate.has_local_control = runtime_context.is_control_broadcast_local()
    return gate


class NativeGate(Gate):  # type: ignore[misc]
    """The worker calls these four methods, the first two while it captures its graphs."""

    def register(self, state: Any) -> None:
        self._wide = state

    def init_states(self, cuda_graph_bs: list[int] | None = None) -> None:
        """Switch to the narrow state and back once, recording which attributes SGLang changes.

        Calling that switch at run time would log a line and grow a list each time.
        """
        worker, drafter = self.worker, self.worker.draft_worker
        self._graph_sizes = cuda_graph_bs  # all of them, since the threshold can be lowered live
        state = self._narrow_state()
        runners = (worker.target_worker.model_runner, drafter.draft_runner)
        owners = (worker, drafter, *runners, _settings(worker))
        before = [dict(vars(owner)) for owner in owners]
        worker.apply_runtime_state(state)
        self.narrow = [
            (owner, _changed_attributes(owner, old))
            for owner, old in zip(owners, before, strict=True)
        ]
        self.narrow += [(args, ONE_TOKEN_WIDE) for args in _stale_server_args(worker)]
        worker.apply_runtime_state(self._wide)
        if _settings(worker).speculative_use_rejection_sampling:
            self.narrow.append((worker, {"verify": _with_no_draft_probs(worker)}))

    def activate_step_by_batch(self, batch_size: int) -> None:
        if not self.skips(batch_size):
            return
        graphs = self.worker.target_worker.model_runner.decode_cuda_graph_runner
        if graphs is not self._wide.target_graph_runner:
            # A weight update has recaptured the graphs.
            self._wide.target_graph_runner = graphs
            self.init_states(self._graph_sizes)
        self.narrow_this_step()

    def on_verify_complete(self, *args: Any, **kwargs: Any) -> None:
        """The gate learns of accepted drafts from the step's result instead."""

    def _narrow_state(self) -> Any:
        runner_class = eagle_worker_v2.DecodeCudaGraphRunner

        def capture(model_runner: Any, *, attn_backend: Any, **width: int) -> Any:
            # Left alone, SGLang would try to capture CUDA graphs on a CPU too.
            if not isinstance(self._wide.target_graph_runner, runner_class):
                return None
            # Up to 0.5.18 the runner calls the warm-up hook of the model's backend, not its own.
            with override(model_runner, attn_backend=attn_backend):
                return runner_class(model_runner, attn_backend=attn_backend, **width)

        with override(eagle_worker_v2, DecodeCudaGraphRunner=capture), ExitStack() as stack:
            for settings in _stale_server_args(self.worker):
                stack.enter_context(override(settings, **ONE_TOKEN_WIDE))
            return self.worker.build_adaptive_runtime_state(
                **ONE_TOKEN_WIDE, cuda_graph_bs=self._graph_sizes
            )


def _changed_attributes(owner: object, old: dict[str, Any]) -> dict[str, Any]:
    new = vars(owner)
    return {name: new[name] for name in new if name in old and new[name] is not old[name]}


def _with_no_draft_probs(worker: Any) -> Callable[..., Any]:
    """Rejection sampling requires the drafts' distribution, even in a step that has no drafts."""
    verify, vocabulary = worker.verify, worker.target_worker.model_config.vocab_size
    zeros = torch.zeros(vocabulary, dtype=torch.float32, device=worker.device)

    def verify_root(batch: Any, *args: Any, **kwargs: Any) -> Any:
        batch.spec_info.draft_probs = zeros.expand(len(batch.seq_lens), 1, vocabulary)
        return verify(batch, *args, **kwargs)

    return verify_root


def _settings(worker: Any) -> Any:
    """The object that holds the width: ServerArgs, or from 0.5.17 a separate namespace."""
    has_namespaces = hasattr(runtime_context, "get_spec")
    return runtime_context.get_spec() if has_namespaces else worker.server_args


def _stale_server_args(worker: Any) -> list[object]:
    """In 0.5.17 some code reads the width from ServerArgs, which SGLang does not switch."""
    if _settings(worker) is worker.server_args or not is_dataclass(worker.server_args):
        return []
    return [worker.server_args, worker.draft_worker.draft_runner.server_args]
