"""The models that a command names: on disk, in the hub's cache, or out of reach."""

import json
import os
import re
import tempfile

from patchkit.host.scripts.preflight.report import Report

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_ELSEWHERE = re.compile(r"\w+://.*|\w[\w.-]*/\w[\w.-]*(:\w+|/.*\.gguf)")
_LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "float16"}


class Models:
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


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "on", "yes")


def _uses_modelscope() -> bool:
    return is_on("SGLANG_USE_MODELSCOPE") or is_on("VLLM_USE_MODELSCOPE")


def _is_cached(name: str, revision: str | None) -> bool:
    from huggingface_hub import try_to_load_from_cache  # both frameworks depend on it

    files = ("config.json", "params.json", "tokenizer_config.json")
    return any(isinstance(try_to_load_from_cache(name, it, revision=revision), str) for it in files)
