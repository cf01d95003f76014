"""Writes a line to STEPS_FILE for each step: what the target was fed, and what the drafter did.

The counters are tensors on the device, so they count inside a replayed CUDA graph too. Reading one
would wait for the GPU and so hide races, so on a GPU they are copied, and read in an empty step.
"""

import json
import os

from hooks import around, on_import

MAX_TOKENS = 512
step = {}
unwritten = []
is_target = {}  # by the id of each model
fed = None  # the target's token ids and positions
drafter_work = None  # the draft model's passes, and the tokens in them
drafter_state = None  # a few numbers of its last output


def note(**facts):
    step.update(facts)


@on_import("vllm.model_executor.model_loader.base_loader")
def models(module):
    @around(module.BaseModelLoader, "load_model")
    def watch(load, *args, **kwargs):
        import torch

        global fed, drafter_work, drafter_state
        model = load(*args, **kwargs)
        is_target[id(model)] = fed is None
        if fed is None:
            device = next(model.parameters()).device
            fed = torch.zeros(2, MAX_TOKENS, dtype=torch.int64, device=device)
            drafter_work = torch.zeros(2, dtype=torch.int64, device=device)
            drafter_state = torch.zeros(8, device=device)
        call = type(model).__call__
        if not hasattr(call, "is_recorded"):
            type(model).__call__ = recorded(call)
        return model


def recorded(call):
    def call_and_record(model, *args, **kwargs):
        positions = kwargs["positions"]
        if positions.dim() == 2:  # Qwen3.5 has a row for each axis of an image
            positions = positions[0]
        if is_target[id(model)]:
            fed[0, : len(positions)].copy_(kwargs["input_ids"])
            fed[1, : len(positions)].copy_(positions)
            return call(model, *args, **kwargs)
        drafter_work[0].add_(1)
        drafter_work[1].add_(len(positions))
        result = call(model, *args, **kwargs)
        states = result[0] if isinstance(result, tuple) else result
        drafter_state.copy_(states[0, : len(drafter_state)])
        return result

    call_and_record.is_recorded = True
    return call_and_record


@on_import("vllm.v1.spec_decode.ngram_proposer")
def ngram_on_the_host(module):
    around(module.NgramProposer, "batch_propose")(searching)


@on_import("vllm.v1.spec_decode.ngram_proposer_gpu")
def ngram_in_v1(module):
    around(module.NgramGPUKernel, "__call__")(searching)


@on_import("vllm.v1.worker.gpu.spec_decode.ngram.speculator")
def ngram_in_v2(module):
    module._ngram_scan_kernel.add_pre_run_hook(lambda *args, **kwargs: note(searched=True))


def searching(search, *args, **kwargs):
    note(searched=True)
    return search(*args, **kwargs)


@on_import("vllm.v1.cudagraph_dispatcher")
def graphs_in_v1(module):
    @around(module.CudagraphDispatcher, "dispatch")
    def record_targets_graph(dispatch, *args, **kwargs):
        mode, shape = dispatch(*args, **kwargs)
        step.setdefault("graph", mode.name)
        return mode, shape


@on_import("vllm.v1.worker.gpu.cudagraph_utils")
def graphs_in_v2(module):
    @around(module.CudaGraphManager, "dispatch")
    def record_targets_graph(dispatch, *args, **kwargs):
        shape = dispatch(*args, **kwargs)
        step.setdefault("graph", shape.cg_mode.name)
        return shape


@on_import("vllm.v1.worker.gpu.dp_utils")
def graphs_that_ranks_agree_on(module):
    @around(module, "sync_cudagraph_and_dp_padding")
    def agreed(sync, *args, **kwargs):
        shape, *rest = sync(*args, **kwargs)
        step.setdefault("agreed_graph", shape.cg_mode.name)
        return shape, *rest


def note_width(scheduled):
    drafts = sum(map(len, scheduled.scheduled_spec_decode_tokens.values()))
    note(length=scheduled.total_num_scheduled_tokens, drafts=drafts)


@on_import("vllm.v1.worker.gpu_model_runner")
def ngrams_not_found_are_dropped_in_v1(module):
    @around(module.GPUModelRunner, "_prepare_inputs")
    def record_remaining_drafts(prepare, runner, scheduled, *args, **kwargs):
        note_width(scheduled)
        return prepare(runner, scheduled, *args, **kwargs)


@on_import("vllm.v1.worker.gpu_worker")
def steps(module):
    @around(module.Worker, "compile_or_warm_up_model")
    def start_recording(warm_up, worker):
        result = warm_up(worker)
        worker.is_recorded = worker.rank == 0
        return result

    def begin_step(worker, **facts):
        step.clear()
        drafter_work.zero_()
        runner = "V1" if "gpu_model_runner" in type(worker.model_runner).__module__ else "V2"
        note(runner=runner, overlapped=worker.scheduler_config.async_scheduling, **facts)

    def end_step(worker):
        if getattr(worker, "is_recorded", False):
            if "agreed_graph" in step:
                note(graph=step.pop("agreed_graph"))
            counters = (fed[:, : step.pop("length")], drafter_work, drafter_state)
            unwritten.append((dict(step), [counter.clone() for counter in counters]))
            if not fed.is_cuda:
                write_steps()

    @around(module.Worker, "execute_model")
    def begin(execute, worker, scheduled):
        if not scheduled.num_scheduled_tokens:
            write_steps()
        begin_step(
            worker,
            size=len(scheduled.num_scheduled_tokens),
            preempted=bool(scheduled.preempted_req_ids),
            needs_no_drafts=getattr(scheduled, "skip_drafts", False),
        )
        note_width(scheduled)
        return execute(worker, scheduled)

    @around(module.Worker, "sample_tokens")
    def end(sample, worker, *args):
        result = sample(worker, *args)
        if step["size"]:
            end_step(worker)
        return result

    @around(module.Worker, "execute_dummy_batch")
    def idle(execute, worker):
        begin_step(worker, size=0, length=1, drafts=0, preempted=False, needs_no_drafts=True)
        result = execute(worker)
        end_step(worker)
        return result


def write_steps():
    for facts, counters in unwritten:
        (tokens, positions), (passes, drafter_tokens), state = (part.tolist() for part in counters)
        facts.update(tokens=tokens, position=positions[0], drafter_state=state)
        facts.update(drafter_passes=passes, drafter_tokens=drafter_tokens)
        with open(os.environ["STEPS_FILE"], "a") as file:
            print(json.dumps(facts), file=file)
    unwritten.clear()
