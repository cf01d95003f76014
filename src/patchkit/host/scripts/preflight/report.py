"""What preflight has found, and whether the code that raised an error depends on a GPU or model.

The error's message cannot tell: `base_gpu_id must be non-negative` is an error on any machine.
"""

import ast
import glob
import json
import linecache
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from traceback import FrameSummary
from typing import Any, NoReturn

from patchkit.host.redaction import Secrets

_MAX_TEXT_LENGTH = 600

# ROCm, TPUs and the like are left out: with no GPU, the checks assume a CUDA device.
_GPU_WORD = (
    r"(?<![a-z])((lib)?cu(da|dart|dnn|blas)|(nv)?gpus?|(py)?nvml|nvidia|devices?|capability"
    r"|sm_?\d*|ampere|hopper|blackwell|triton|flashinfer|kernels?)(?![a-z])"
)
_MENTIONS_GPU = re.compile(_GPU_WORD, re.IGNORECASE)
_QUERIES_GPU = re.compile(
    rf"\b_?(is|has|get)_\w*?{_GPU_WORD}|\btorch\.(cuda|accelerator)\b|\bgpu_mem\b|_supported\("
    r"|_platform(\(\))?\.(?!is_([chntx]pu|zen_cpu|rocm|hip|musa|mps|out_of_tree)\b)",
    re.IGNORECASE,
)
_BACKEND = re.compile(r"(attention|attn)_backend")

# The model's own settings, and those whose defaults depend on the model.
_MODEL_SETTING = re.compile(
    r"model|hf_|(?<![a-z])(arch|heads?|layers?|moe|mla|experts?|len|length)(?![a-z(])|architecture"
    r"|tokenizer|vocab|quant|dtype|mamba|hybrid|multimodal|draft|backend|page_size|block_size",
    re.IGNORECASE,
)
_CHECK_PREFIXES = ("_handle_", "_validate_", "_verify_", "_check_", "check_", "validate_")
_BLOCKS = (ast.If, ast.For, ast.While, ast.With, ast.Try, ast.FunctionDef, ast.ClassDef)


class Report:
    def __init__(self) -> None:
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # what the framework prints must not mix with the replies
        self._waiting: list[tuple[str, Any]] = []
        self.secrets = Secrets()
        self.has_read_arguments = self.lacks_gpu = self.lacks_model = False
        self.left_out: list[str] = []
        """The invalid flags, which were dropped so that the framework's checks could continue."""
        self.given: set[str] = set()
        """The settings that the command itself gives a value."""

    def add(self, kind: str, content: object) -> None:
        self._waiting.append((kind, content))

    def problem(self, cause: str, next_step: str, *details: str, place: str | None = None) -> None:
        self.add("problem", [cause, next_step, place, details])

    def unchecked(self, text: str) -> None:
        self.add("unchecked", text)

    def send(self, kind: str, content: object) -> None:
        """Send at once, without hiding secrets. Use `add` for anything that quotes the user."""
        print("\npatchkit", json.dumps([kind, content]), file=self._replies)

    def flush(self) -> None:
        """Call it only after the arguments are parsed, since a config file can hold a key too."""
        while self._waiting:
            kind, content = self._waiting.pop(0)
            self.send(kind, self._shown(content))

    def conclude(self, speculation: dict[str, object]) -> NoReturn:
        """Finish after the checks have passed. Settings are shown only if nothing was replaced."""
        if not self.lacks_model and not self.left_out:
            self.add("speculation", speculation)
        self.finish()

    def finish(self) -> NoReturn:
        if self.lacks_gpu and has_gpu():
            self.problem(
                "this machine has a GPU, but the framework finds none",
                "check the driver, CUDA_VISIBLE_DEVICES, and that torch is a CUDA build",
            )
        elif self.lacks_gpu:
            self.unchecked("what depends on the GPU, such as its memory and backends: none is here")
        self.flush()
        self.send("finished", None)
        os._exit(0)  # an exception could be caught by the framework, which would then serve

    def _shown(self, value: object) -> object:
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, dict):
            return {name: self._shown(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [*map(self._shown, value)]
        text = self.secrets.hidden(str(value))  # first, since truncating could split a key
        return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]} ..."


def has_gpu() -> bool:
    """Whether the machine has one, even if the framework cannot use it."""
    return bool(glob.glob("/dev/nvidia[0-9]*"))


def depends_on_gpu(
    error: BaseException, frames: Sequence[FrameSummary], inside: Sequence[FrameSummary]
) -> bool:
    """Whether the error may come from the lack of a GPU. `inside` are the framework's frames."""
    if isinstance(error, ImportError):
        return bool(_MENTIONS_GPU.search(re.sub(r"\S*/", "", str(error))))
    last = frames[frames.index(inside[-1]) :] if inside else frames
    libraries = (frame.filename.rpartition("-packages/")[2] for frame in last[1:])
    if any(map(_MENTIONS_GPU.search, libraries)) or any(
        _QUERIES_GPU.search(frame.name) for frame in last
    ):
        return True
    if last[1:] and not isinstance(error, RuntimeError):
        return False  # another library refused what it was given, such as a model's config
    code = [text for frame in inside for text in _deciding(frame, frame is inside[-1])]
    # Unless the command names one, the attention backend is chosen for the GPU.
    is_chosen = not any(_BACKEND.search(word.replace("-", "_")) for word in sys.argv)
    return any(_QUERIES_GPU.search(text) or (is_chosen and _BACKEND.search(text)) for text in code)


def depends_on_model(
    error: BaseException,
    frames: Sequence[FrameSummary],
    inside: Sequence[FrameSummary],
    given: Collection[str],
) -> bool:
    """Whether the error may not happen with the real model.

    It is certain only for the framework's own `raise` or `assert`, on settings that have nothing
    to do with the model, or that the command has `given` a value.
    """
    last = enclosing(frames[-1]) if inside and inside[-1] is frames[-1] else []
    if not any(isinstance(node, ast.Raise | ast.Assert) for node in last):
        return not isinstance(error, ImportError)
    if error.__context__:  # it wraps another error, whose cause is unknown
        return True
    places = (f"{os.path.basename(frame.filename)} {frame.name}" for frame in inside)
    code = (test for frame in inside for test in _deciding(frame, frame is inside[-1]))
    words = set(re.findall(r"\w+\(?", " ".join([*places, *code])))
    # A function may be named after the setting that it checks.
    words -= {f"{prefix}{name}" for name in given for prefix in ("", *_CHECK_PREFIXES)}
    return any(map(_MODEL_SETTING.search, words))


def enclosing(frame: FrameSummary) -> list[ast.AST]:
    """The statements around a frame's line, the outermost first."""
    line = frame.lineno or 0
    with suppress(SyntaxError):
        module = ast.parse("".join(linecache.getlines(frame.filename)))
        statements = (node for node in ast.walk(module) if isinstance(node, ast.stmt))
        return [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
    return []


def _deciding(frame: FrameSummary, is_last: bool) -> Iterator[str]:
    """The conditions that led to a line. In the last frame, also the values that they use."""
    path, tests = enclosing(frame), list[ast.AST]()
    for node in path:
        if isinstance(node, ast.If | ast.Assert):
            tests.append(node.test)
        elif is_last and isinstance(node, ast.stmt) and not isinstance(node, (*_BLOCKS, ast.Raise)):
            tests.append(node)
    names = {name for test in tests for name in _names(test)}
    for node in _earlier(path) if is_last else ():
        if isinstance(node, ast.Assign) and names & _names(node.targets[0]):
            tests.append(node.value)
        elif isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return):
            tests.append(node.test)
    yield from map(ast.unparse, tests)


def _earlier(path: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The code that may have run earlier in the same function, without its other branches."""
    for outer, inner in reversed([*pairwise(path)]):
        for _, block in ast.iter_fields(outer):
            if isinstance(block, list) and inner in block:
                yield from (node for done in block[: block.index(inner)] for node in ast.walk(done))
        if isinstance(outer, ast.FunctionDef):
            return


def _names(node: ast.AST) -> set[str]:
    """The names in some code. `self.a` counts as one name, so that it does not match `self.b`."""
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
        return {ast.unparse(node)}
    own = {node.id} if isinstance(node, ast.Name) else set()
    return own.union(*map(_names, ast.iter_child_nodes(node)))
