"""Where preflight hooks into SGLang and vLLM, and how it finds the models that a command names."""

import argparse
import json
import os
import re
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from patchkit.host.scripts.preflight.failures import Stopped
from patchkit.host.scripts.preflight.report import Report
from patchkit.host.scripts.preflight.speculation import (
    check_eagle3,
    check_threshold,
    lacks_method,
    sglang_model_class,
    uses_hidden_layers,
)

_PREFIX = "speculative_"
_THRESHOLD = "speculative_disable_batch_threshold"
_OVERRIDES_MODULE = "sglang.srt.arg_groups.model_override_base"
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
_REMOTE_MODEL = re.compile(r"\w+://.*|\w[\w.-]*/\w[\w.-]*(:\w+|/.*\.gguf)")
_PLACEHOLDER_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "torch_dtype": "float16",
}


class Models:
    """The models that a command names: on disk, in the hub's cache, or unavailable."""

    def __init__(self, report: Report, is_offline: bool) -> None:
        self._report, self._is_offline = report, is_offline

    def name_or_placeholder(self, role: str, name: str, revision: str | None = None) -> str:
        """The name if the model is available, or else a placeholder so the checks can go on."""
        if self._is_available(role, name, revision):
            return name
        self._report.lacks_model = True
        folder = tempfile.mkdtemp()
        with open(os.path.join(folder, "config.json"), "w") as file:
            json.dump(_PLACEHOLDER_CONFIG | {"max_position_embeddings": 2**24}, file)
        return folder

    def _is_available(self, role: str, name: str, revision: str | None) -> bool:
        report, next_step = self._report, "correct the path, or mount it"
        if os.path.isdir(name) and not (os.access(name, os.R_OK | os.X_OK) and os.listdir(name)):
            report.problem(f"the {role}'s folder {name} is empty or unreadable", next_step)
        elif os.path.exists(name):
            return True
        elif _REMOTE_MODEL.fullmatch(name) or _uses_modelscope():
            report.unchecked(f"what depends on the {role}: preflight does not fetch {name}")
        elif not _HUB_NAME.fullmatch(name):
            hint = [] if os.path.isabs(name) else [f"working folder: {os.getcwd()}"]
            report.problem(f"the {role} {name} does not exist", next_step, *hint)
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
            _stop_unless_language_model()

    def adjust(self, parsed: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
        self._defaults = {name: parser.get_default(name) for name in vars(parsed)}
        self._report.add("model", parsed.model_path)
        for field, (role, revision) in _MODELS.items():
            if name := getattr(parsed, field, None):
                setattr(
                    parsed,
                    field,
                    self._models.name_or_placeholder(role, name, vars(parsed).get(revision)),
                )
        if parsed.device == "cpu":
            self._report.lacks_gpu = False
        if self._report.lacks_gpu:
            parsed.device = parsed.device or "cuda"

    def _check(self, argv: list[str]) -> NoReturn:
        options = arguments = self._prepare(argv)
        if hasattr(arguments, "resolve_once"):  # from 0.5.19, ServerArgs keeps the values as typed
            arguments.resolve_once()
            options = import_module(_OVERRIDES_MODULE).resolved_view(arguments)
        arguments.check_server_args()
        if options.speculative_algorithm:
            self._check_speculation(arguments, options)
        self._report.conclude(
            self._speculation_settings(options) if options.speculative_algorithm else {}
        )

    def _check_speculation(self, arguments: Any, options: Any) -> None:
        limit = getattr(options, "max_running_requests", None)
        if limit and getattr(options, "enable_dp_attention", False):
            limit //= options.dp_size
        threshold = getattr(options, _THRESHOLD, None)
        check_threshold(self._report, threshold, limit, "--max-running-requests")
        if options.speculative_algorithm != "EAGLE3":
            return

        def load_class() -> type:
            if hasattr(arguments, "get_model_config"):
                return sglang_model_class(arguments.get_model_config())
            return sglang_model_class(import_module(_OVERRIDES_MODULE).model_config_of(arguments))

        def missing_hooks(model: type) -> list[str]:
            hooks = []
            revision = getattr(options, "speculative_draft_model_revision", None)
            draft = _config_of(options.speculative_draft_model_path or "", revision)
            if not self._report.lacks_model and uses_hidden_layers(draft.get("eagle_config")):
                hooks.append("set_eagle3_layers_to_capture")
            # Newer releases have other ways to share the embedding.
            if options.pp_size == 1 and not hasattr(model, "get_embed_and_head_for_draft"):
                hooks.append("get_embed_and_head")
            return [hook for hook in hooks if lacks_method(model, hook)]

        check_eagle3(self._report, load_class, missing_hooks)

    def _speculation_settings(self, options: object) -> dict[str, object]:
        names = [name for name in self._defaults if name.startswith(_PREFIX)]
        values = {name: getattr(options, name, None) for name in names}
        return {
            name.removeprefix(_PREFIX): value
            for name, value in values.items()
            if value is not None
            and (
                value != self._defaults[name] or name.removeprefix(_PREFIX) in _SGLANG_ALWAYS_SHOWN
            )
        }


class Vllm:
    """vLLM's launchers all call `create_engine_config`, and preflight ends there."""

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
            config = create(*arguments, **options)
            if config.speculative_config:
                self._check_speculation(config)
            report.conclude(self._speculation_settings(config))

        self._module.EngineArgs.create_engine_config = create_and_conclude
        vars(import_module("uvloop"))["run"] = self._run_without_a_loop
        # In a process of its own, a model's class would be imported outside the sandbox.
        registry = import_module("vllm.model_executor.models.registry")
        vars(registry)["_run_in_subprocess"] = lambda function: function()

    def adjust(self, parsed: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
        self._parsed, given, name_or_placeholder = (
            parsed,
            vars(parsed),
            self._models.name_or_placeholder,
        )
        field = "model_tag" if given.get("model_tag") else "model"
        self._report.add("model", given[field])
        parsed.model = given[field] = name_or_placeholder(
            "model", given[field], given.get("revision")
        )
        if parsed.tokenizer:
            parsed.tokenizer = name_or_placeholder(
                "tokenizer", parsed.tokenizer, parsed.tokenizer_revision
            )
        config = parsed.speculative_config if isinstance(parsed.speculative_config, dict) else {}
        self._given += config
        for settings, key in ((config, "model"), (given, "spec_model")):
            if "/" in str(name := settings.get(key)):  # a bare word names a method
                settings[key] = name_or_placeholder(
                    "draft model", str(name), config.get("revision")
                )
                if settings[key] != name and not (config.get("method") or given.get("spec_method")):
                    self._report.unchecked("the rest: vLLM takes the method from the draft model")
                    self._report.finish()

    def _run_without_a_loop(self, server: Any) -> None:
        """Replace `uvloop.run`, whose sockets bypass the sandbox. Nothing is awaited this early."""
        if server.__name__ == "run_server":
            server.send(None)
        self._module.AsyncEngineArgs.from_cli_args(self._parsed).create_engine_config()

    def _check_speculation(self, config: Any) -> None:
        report, speculative = self._report, config.speculative_config
        if threshold := getattr(config, _THRESHOLD, None):
            limit = config.scheduler_config.max_num_seqs
            if not report.lacks_gpu or self._parsed.max_num_seqs:
                check_threshold(report, threshold, limit, "--max-num-seqs")
            elif isinstance(threshold, int) and threshold >= limit:
                report.unchecked("whether a batch can exceed the threshold: the GPU sets the limit")
        if getattr(speculative, "method", None) != "eagle3" or report.lacks_model:
            return
        eagle_config = getattr(speculative.draft_model_config.hf_config, "eagle_config", None)
        if not getattr(speculative, "uses_aux_hidden_states", uses_hidden_layers(eagle_config)):
            return

        def load_class() -> type:
            loader = import_module("vllm.model_executor.model_loader.utils")
            model: type = loader.get_model_architecture(config.model_config)[0]
            return model

        def missing_hooks(model: type) -> list[str]:
            interfaces = import_module("vllm.model_executor.models.interfaces")
            return [] if interfaces.supports_eagle3(model) else ["the SupportsEagle3 interface"]

        check_eagle3(report, load_class, missing_hooks)

    def _speculation_settings(self, config: Any) -> dict[str, object]:
        if config.speculative_config is None:
            return {}
        values = {name: getattr(config.speculative_config, name, None) for name in self._given}
        threshold = getattr(config, _THRESHOLD, None)
        values["disable_batch_threshold"] = threshold
        unused = ("prompt_lookup_min", "prompt_lookup_max")  # which are 0 for other methods
        return {
            name: value
            for name, value in values.items()
            if value is not None and (value or name not in unused)
        }


def is_env_true(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "on", "yes")


def _stop_unless_language_model() -> None:
    """Stop if `sglang serve` chooses another kind of server, which has no hook to stop at."""
    utils: Any = import_module("sglang.cli.utils")
    original = utils.get_is_diffusion_model

    def is_diffusion(path: str) -> bool:
        try:
            found = original(path)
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
    return is_env_true("SGLANG_USE_MODELSCOPE") or is_env_true("VLLM_USE_MODELSCOPE")


def _is_cached(name: str, revision: str | None) -> bool:
    files = ("config.json", "params.json", "tokenizer_config.json")
    return any(_cached_file(name, file, revision) for file in files)


def _cached_file(name: str, file: str, revision: str | None) -> str | None:
    from huggingface_hub import try_to_load_from_cache  # both frameworks depend on it

    found = try_to_load_from_cache(name, file, revision=revision)
    return found if isinstance(found, str) else None


def _config_of(name: str, revision: str | None) -> dict[str, object]:
    """A model's config.json, or nothing if it has none."""
    with suppress(OSError, ValueError):
        is_local = os.path.isdir(name)
        file = f"{name}/config.json" if is_local else _cached_file(name, "config.json", revision)
        with open(file or "", "rb") as stream:
            return dict(json.load(stream))
    return {}
