"""SGLang: its launchers all start with `prepare_server_args`, and the rehearsal ends there."""

import argparse
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from patchkit.host.scripts.preflight.guards import Stopped
from patchkit.host.scripts.preflight.models import Models
from patchkit.host.scripts.preflight.report import Report

_PREFIX = "speculative_"
_ALWAYS_SHOWN = ("num_steps", "eagle_topk", "num_draft_tokens", "disable_batch_threshold")
_MODELS = {
    "model_path": ("model", "revision"),
    "tokenizer_path": ("tokenizer", "revision"),
    "speculative_draft_model_path": ("draft model", "speculative_draft_model_revision"),
}


class Sglang:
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
            and (value != self._defaults[name] or name.removeprefix(_PREFIX) in _ALWAYS_SHOWN)
        }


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
