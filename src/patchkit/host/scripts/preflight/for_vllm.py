"""vLLM: every way to serve makes one engine configuration, and the rehearsal ends there."""

import argparse
from importlib import import_module
from typing import Any, NoReturn

from patchkit.host.scripts.preflight.models import Models
from patchkit.host.scripts.preflight.report import Report

_ALWAYS_SHOWN = (
    "method",
    "model",
    "num_speculative_tokens",
    "prompt_lookup_min",
    "prompt_lookup_max",
    "num_speculative_tokens_per_batch_size",
)


class Vllm:
    def __init__(self, report: Report, models: Models) -> None:
        self._report, self._models = report, models
        self._parsed, self._given = argparse.Namespace(), [*_ALWAYS_SHOWN]
        platform = import_module("vllm.platforms").current_platform
        if platform.is_unspecified():  # vLLM would not even build its parser
            report.lacks_gpu = True
            platform.device_type, platform.check_and_update_config = "cuda", _choose_gpu_worker
        self._module = import_module("vllm.engine.arg_utils")
        create = self._module.EngineArgs.create_engine_config

        def create_and_conclude(*arguments: Any, **options: Any) -> NoReturn:
            report.conclude(self._speculation(create(*arguments, **options)))

        self._module.EngineArgs.create_engine_config = create_and_conclude
        vars(import_module("uvloop"))["run"] = self._run_without_a_loop
        # In a process of its own, a model's class would be imported without the guards.
        registry = import_module("vllm.model_executor.models.registry")
        vars(registry)["_run_in_subprocess"] = lambda function: function()

    def adjust(self, parsed: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
        self._parsed, given, usable = parsed, vars(parsed), self._models.usable
        field = "model_tag" if given.get("model_tag") else "model"
        self._report.add("model", given[field])
        parsed.model = given[field] = usable("model", given[field], given.get("revision"))
        if parsed.tokenizer:
            parsed.tokenizer = usable("tokenizer", parsed.tokenizer, parsed.tokenizer_revision)
        config = parsed.speculative_config if isinstance(parsed.speculative_config, dict) else {}
        self._given += config
        for holder, key in ((config, "model"), (given, "spec_model")):
            if "/" in str(name := holder.get(key)):  # a bare word names a method
                holder[key] = usable("draft model", str(name), config.get("revision"))
                if holder[key] != name and not (config.get("method") or given.get("spec_method")):
                    self._report.unchecked("the rest: vLLM takes the method from the draft model")
                    self._report.finish()

    def _run_without_a_loop(self, server: Any) -> None:
        """A loop could listen, past the guards. The usual server waits for nothing this early."""
        if server.__name__ == "run_server":
            server.send(None)
        self._module.AsyncEngineArgs.from_cli_args(self._parsed).create_engine_config()

    def _speculation(self, config: Any) -> dict[str, object]:
        if config.speculative_config is None:
            return {}
        values = {it: getattr(config.speculative_config, it, None) for it in self._given}
        threshold = getattr(config, "speculative_disable_batch_threshold", None)
        values["disable_batch_threshold"] = threshold
        unused = ("prompt_lookup_min", "prompt_lookup_max")  # which are 0 for other methods
        return {k: v for k, v in values.items() if v is not None and (v or k not in unused)}


def _choose_gpu_worker(config: Any) -> None:
    if config.parallel_config.worker_cls == "auto":
        config.parallel_config.worker_cls = "vllm.v1.worker.gpu_worker.Worker"
