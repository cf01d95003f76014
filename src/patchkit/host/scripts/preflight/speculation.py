"""Mistakes in speculative decoding that the frameworks notice only after the model has loaded."""

import inspect
import os
import re
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from patchkit.host.scripts.preflight.failures import THRESHOLD_FLAG, Stopped, one_line
from patchkit.host.scripts.preflight.report import Report


def check_threshold(report: Report, threshold: object, limit: int | None, flag: str) -> None:
    """spec-disable stops drafting above the threshold, and no batch is larger than the limit."""
    if isinstance(threshold, int) and limit and threshold >= limit:
        report.problem(
            f"{THRESHOLD_FLAG} {threshold} would never stop drafting: "
            f"a batch has at most {limit} requests",
            f"lower the threshold below {limit}, or raise {flag}",
        )


def check_eagle3(
    report: Report,
    load_class: Callable[[], type],
    missing_hooks: Callable[[type], Sequence[str]],
) -> None:
    """The target model's class must have the hooks through which EAGLE-3 reads its state."""
    try:
        model = load_class()
    except (Exception, Stopped) as error:
        report.unchecked(f"whether the model's class supports EAGLE-3: {one_line(str(error))}")
        report.add("unsure", None)
        return
    if missing := missing_hooks(model):
        report.problem(
            f"{model.__name__} does not support EAGLE-3 in this release",
            "use a release or a patch that adds this, or another speculative method",
            f"it lacks: {', '.join(missing)}",
            place=inspect.getsourcefile(model),
        )


def uses_hidden_layers(eagle_config: object) -> bool:
    """Some EAGLE-3 drafts read only the target's last layer, which needs no hook."""
    return not isinstance(eagle_config, dict) or eagle_config.get("use_aux_hidden_state", True)


def sglang_model_class(model_config: Any) -> type:
    """Import only the model's own module.

    SGLang's registry imports every model, which is slow, and silently falls back to Transformers
    for one that does not import on this machine.
    """
    implementation = getattr(model_config, "model_impl", "auto")
    if implementation not in ("auto", "sglang") or os.environ.get("SGLANG_EXTERNAL_MODEL_PACKAGE"):
        raise LookupError("the command may choose a class from outside SGLang's own models")
    name = model_config.hf_config.architectures[0]
    package = import_module("sglang.srt.models")
    entry = re.compile(rf"^EntryClass = (\[[^\]]*)?\b{re.escape(name)}\b", re.MULTILINE)
    for file in sorted(Path(package.__path__[0]).glob("*.py")):
        if entry.search(file.read_text("utf-8")):
            model: type = getattr(import_module(f"{package.__name__}.{file.stem}"), name)
            return model
    raise LookupError(f"SGLang has no class of its own for {name}")


def lacks_method(model: type, name: str) -> bool:
    """Some wrappers of a language model forward its methods, or assign them in `__init__`."""
    if hasattr(model, name):
        return False
    package = model.__module__.partition(".")[0]
    own = [base for base in model.__mro__ if base.__module__.partition(".")[0] == package]
    return not any(
        "__getattr__" in vars(base) or f"self.{name} =" in inspect.getsource(base) for base in own
    )
