"""Where preflight hooks into SGLang and vLLM, and how it finds the models that a command names."""

import argparse
import json
import os
import re
import sys
import tempfile
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from patchkit.host.scripts.preflight.failures import Stopped
from patchkit.host.scripts.preflight.report import Report

_PREFIX = "speculative_"
_SGLANG_ALWAYS_SHOWN = ("num_steps", "eagle_topk", "num_draft_tokens", "disable_batch_threshold")
_MODELS = {
    "model_path": ("model", "revision"),
    "tokenizer_path": ("tokenizer", "revision"),
    "speculative_draft_model_path": ("draft model", "speculative_draft_model_revision"),
}

_VLLM_ALWAYS_SHOWN = (
    "method",
    "model",
    "num_speculative_tokens",
    "prompt_lookup_min",
    "prompt_lookup_max",
    "num_speculative_tokens_per_batch_size",
)

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_ELSEWHERE = re.compile(r"\w+://.*|\w[\w.-]*/\w[\w.-]*(:\w+|/.*\.gguf)")
_LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "float16"}


class Models:
    """The models that a command names: on disk, in the hub's cache, or out of reach."""

    def __init__(self, report: Report, is_offline: bool) -> None:
        self._report, self._is_offline = report, is_offline

    def usable(self, role: str, name: str, revision: str | None = None) -> str:
        """The name, or else a stand-in, on which spec-disable can still check the other flags."""
        if self._is_at_hand(role, name, revision):
            return name
        self._report.lacks_model = True
        folder = tempfile.mkdtemp()
        with open(os.path.join(folder, "config.json"), "w") as file:
            json.dump(_LLAMA | {"max_position_embeddings": 2**24}, file)
        return folder

    def _is_at_hand(self, role: str, name: str, revision: str | None) -> bool:
        report, mend = self._report, "correct the path, or mount it"
        if os.path.isdir(name) and not (os.access(name, os.R_OK | os.X_OK) and os.listdir(name)):
            report.problem(f"the {role}'s folder {name} is empty or unreadable", mend)
        elif os.path.exists(name):
            return True
        elif _ELSEWHERE.fullmatch(name) or _uses_modelscope():
            report.unchecked(f"what depends on the {role}: preflight does not fetch {name}")
        elif not _HUB_NAME.fullmatch(name):
            hint = [] if os.path.isabs(name) else [f"it was sought from {os.getcwd()}"]
            report.problem(f"the {role} {name} does not exist", mend, *hint)
        elif _is_cached(name, revision):
            return True
        elif self._is_offline:
            cause = f"the {role} {name} is neither a folder nor in the hub's cache"
            report.problem(cause, "download it, or correct the name", "HF_HUB_OFFLINE is set")
        else:
            reason = "is neither a folder nor in the hub's cache, so it may not exist"
            report.unchecked(f"what depends on the {role}: {name} {reason}")
        return False


class Sglang:
    """SGLang's launchers all start with `prepare_server_args`, and preflight ends there."""

    def __init__(self, report: Report, models: Models) -> None:
        self._report, self._models = report, models
        self._defaults: dict[str, object] = {}
        module: Any = import_module("sglang.srt.server_args")
        self._prepare, module.prepare_server_args = module.prepare_server_args, self._check
        try:
            import_module("sglang.srt.utils").get_device()
        except RuntimeError:
            report.lacks_gpu = True
            sys.meta_path.insert(0, _AbsentKernels())
        if sys.argv[1:2] == ["serve"]:
            _keep_to_language_models()

    def adjust(self, parsed: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
        self._defaults = {it: parser.get_default(it) for it in vars(parsed)}
        self._report.add("model", parsed.model_path)
        for field, (role, revision) in _MODELS.items():
            if name := getattr(parsed, field, None):
                setattr(parsed, field, self._models.usable(role, name, vars(parsed).get(revision)))
        self._report.lacks_gpu &= parsed.device != "cpu"
        if self._report.lacks_gpu:
            parsed.device = parsed.device or "cuda"

    def _check(self, argv: list[str]) -> NoReturn:
        options = arguments = self._prepare(argv)
        if hasattr(arguments, "resolve_once"):  # since then, the record keeps what was typed
            arguments.resolve_once()
            views = import_module("sglang.srt.arg_groups.model_override_base")
            options = views.resolved_view(arguments)
        arguments.check_server_args()
        self._report.conclude(self._speculation(options) if options.speculative_algorithm else {})

    def _speculation(self, options: object) -> dict[str, object]:
        names = [it for it in self._defaults if it.startswith(_PREFIX)]
        values = {it: getattr(options, it, None) for it in names}
        return {
            name.removeprefix(_PREFIX): value
            for name, value in values.items()
            if value is not None
            and (
                value != self._defaults[name] or name.removeprefix(_PREFIX) in _SGLANG_ALWAYS_SHOWN
            )
        }


class Vllm:
    """vLLM: every way to serve makes one engine configuration, and the rehearsal ends there."""

    def __init__(self, report: Report, models: Models) -> None:
        self._report, self._models = report, models
        self._parsed, self._given = argparse.Namespace(), [*_VLLM_ALWAYS_SHOWN]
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


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "on", "yes")


def _keep_to_language_models() -> None:
    """`sglang serve` first looks at the model, and may choose a server with no place to stop."""
    utils: Any = import_module("sglang.cli.utils")
    ask = utils.get_is_diffusion_model

    def is_diffusion(path: str) -> bool:
        try:
            found = ask(path)
        except ValueError:
            if os.path.exists(path):
                raise
            return False  # the first releases fail on a model that they cannot fetch
        if found:
            raise Stopped("this is a diffusion model")
        return False

    utils.get_is_diffusion_model = is_diffusion
    if find_spec("sglang.cli.serve_backends"):
        registry = import_module("sglang.cli.serve_backends").ServeBackendRegistry
        detect = registry.auto_detect

        def detect_llm(*arguments: object) -> object:
            if (backend := detect(*arguments)).name != "llm":
                raise Stopped(f"the {backend.name} backend would serve this model")
            return backend

        registry.auto_detect = detect_llm


class _AbsentKernels:
    """sgl_kernel needs a GPU driver. Reading a model's config imports it, and calls nothing."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name == "sgl_kernel.scalar_type":
            raise ImportError(name)  # SGLang has these types in Python too
        loader: Any = self
        is_kernel = name.partition(".")[0] == "sgl_kernel"
        return ModuleSpec(name, loader, is_package=True) if is_kernel else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _absent_kernel


def _absent_kernel(name: str) -> object:
    def kernel(*arguments: object, **options: object) -> NoReturn:
        raise RuntimeError(f"the kernel {name} needs a GPU")

    if name.startswith("__"):
        raise AttributeError(name)
    return kernel


def _choose_gpu_worker(config: Any) -> None:
    if config.parallel_config.worker_cls == "auto":
        config.parallel_config.worker_cls = "vllm.v1.worker.gpu_worker.Worker"


def _uses_modelscope() -> bool:
    return is_on("SGLANG_USE_MODELSCOPE") or is_on("VLLM_USE_MODELSCOPE")


def _is_cached(name: str, revision: str | None) -> bool:
    from huggingface_hub import try_to_load_from_cache  # both frameworks depend on it

    files = ("config.json", "params.json", "tokenizer_config.json")
    return any(isinstance(try_to_load_from_cache(name, it, revision=revision), str) for it in files)
