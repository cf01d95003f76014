"""What preflight has found, and whether the code that raised an error depends on a GPU or model.

An error's own words do not tell: `base_gpu_id must be non-negative` holds on any machine.
"""

import ast
import glob
import json
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from traceback import FrameSummary
from typing import Any, NoReturn

from patchkit.host.redaction import Secrets

_LONGEST_TEXT = 600

# Not ROCm, TPUs and the like: with no GPU, the checks run as for a CUDA device.
_WORD = (
    r"(?<![a-z])((lib)?cu(da|dart|dnn|blas)|(nv)?gpus?|(py)?nvml|nvidia|devices?|capability"
    r"|sm_?\d*|ampere|hopper|blackwell|triton|flashinfer|kernels?)(?![a-z])"
)
_NAMED = re.compile(_WORD, re.IGNORECASE)
_QUESTION = re.compile(
    rf"\b_?(is|has|get)_\w*?{_WORD}|\btorch\.(cuda|accelerator)\b|\bgpu_mem\b|_supported\("
    r"|_platform(\(\))?\.(?!is_([chntx]pu|zen_cpu|rocm|hip|musa|mps|out_of_tree)\b)",
    re.IGNORECASE,
)
_BACKEND = re.compile(r"(attention|attn)_backend")

# The model's own settings, and those that the frameworks choose by it.
_OF_THE_MODEL = re.compile(
    r"model|hf_|(?<![a-z])(arch|heads?|layers?|moe|mla|experts?|len|length)(?![a-z(])|architecture"
    r"|tokenizer|vocab|quant|dtype|mamba|hybrid|multimodal|draft|backend|page_size|block_size",
    re.IGNORECASE,
)
_BLOCKS = (ast.If, ast.For, ast.While, ast.With, ast.Try, ast.FunctionDef, ast.ClassDef)


class Report:
    def __init__(self) -> None:
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # what the framework prints must not mix with the replies
        self._waiting: list[tuple[str, Any]] = []
        self.secrets = Secrets()
        self.has_read_arguments = self.lacks_gpu = self.lacks_model = False
        self.left_out: list[str] = []
        """The flags that the framework's checks go on without."""

    def add(self, kind: str, content: object) -> None:
        self._waiting.append((kind, content))

    def problem(self, cause: str, next_step: str, *details: str, place: str | None = None) -> None:
        self.add("problem", [cause, next_step, place, details])

    def unchecked(self, text: str) -> None:
        self.add("unchecked", text)

    def send(self, kind: str, content: object) -> None:
        """At once and as it is, so never a text of the user's."""
        print("\npatchkit", json.dumps([kind, content]), file=self._replies)

    def flush(self) -> None:
        """Only once the arguments are read, since a config file can hold a key too."""
        while self._waiting:
            kind, content = self._waiting.pop(0)
            self.send(kind, self._shown(content))

    def conclude(self, speculation: dict[str, object]) -> NoReturn:
        """The framework's checks have passed. Its settings count only if nothing stood in."""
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
        os._exit(0)  # no handler of the framework's may carry on from here

    def _shown(self, value: object) -> object:
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, dict):
            return {name: self._shown(it) for name, it in value.items()}
        if isinstance(value, list | tuple):
            return [*map(self._shown, value)]
        text = self.secrets.hidden(str(value))  # before the cut, which could halve a key
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} ..."


def has_gpu() -> bool:
    """Whatever the framework makes of it."""
    return bool(glob.glob("/dev/nvidia[0-9]*"))


def depends_on_gpu(
    error: BaseException, frames: Sequence[FrameSummary], inside: Sequence[FrameSummary]
) -> bool:
    """`inside` are those of the frames that lie in the framework."""
    if isinstance(error, ImportError):
        return bool(_NAMED.search(re.sub(r"\S*/", "", str(error))))
    last = frames[frames.index(inside[-1]) :] if inside else frames
    libraries = (it.filename.rpartition("-packages/")[2] for it in last[1:])
    if any(map(_NAMED.search, libraries)) or any(_QUESTION.search(it.name) for it in last):
        return True
    if last[1:] and not isinstance(error, RuntimeError):
        return False  # another library refused what it was given, such as a model's config
    code = [it for frame in inside for it in _deciding(frame, frame is inside[-1])]
    # Unless the command names one, the attention backend is chosen for the GPU.
    is_chosen = not any(_BACKEND.search(it.replace("-", "_")) for it in sys.argv)
    return any(_QUESTION.search(it) or (is_chosen and _BACKEND.search(it)) for it in code)


def depends_on_model(
    error: BaseException, frames: Sequence[FrameSummary], inside: Sequence[FrameSummary]
) -> bool:
    """Only the framework's own `raise` or `assert`, on other settings, is sure not to."""
    last = enclosing(frames[-1]) if inside and inside[-1] is frames[-1] else []
    if not any(isinstance(node, ast.Raise | ast.Assert) for node in last):
        return not isinstance(error, ImportError)
    if error.__context__:  # it stands for another error, of unknown cause
        return True
    places = (f"{os.path.basename(frame.filename)} {frame.name}" for frame in inside)
    code = (test for frame in inside for test in _deciding(frame, frame is inside[-1]))
    return any(map(_OF_THE_MODEL.search, [*places, *code]))


def enclosing(frame: FrameSummary) -> list[ast.AST]:
    """The statements around a frame's line, the outermost first."""
    line = frame.lineno or 0
    with suppress(SyntaxError):
        module = ast.parse("".join(linecache.getlines(frame.filename)))
        statements = (it for it in ast.walk(module) if isinstance(it, ast.stmt))
        return [it for it in statements if it.lineno <= line <= (it.end_lineno or 0)]
    return []


def _deciding(frame: FrameSummary, is_last: bool) -> Iterator[str]:
    """The tests that led to a line. For the one that failed, also what was assigned to them."""
    path, tests = enclosing(frame), list[ast.AST]()
    for node in path:
        if isinstance(node, ast.If | ast.Assert):
            tests.append(node.test)
        elif is_last and isinstance(node, ast.stmt) and not isinstance(node, (*_BLOCKS, ast.Raise)):
            tests.append(node)
    names = {it for test in tests for it in _names(test)}
    for node in _earlier(path) if is_last else ():
        if isinstance(node, ast.Assign) and names & _names(node.targets[0]):
            tests.append(node.value)
        elif isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return):
            tests.append(node.test)
    yield from map(ast.unparse, tests)


def _earlier(path: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """What the function may have run before the path's end, which leaves out its other branches."""
    for outer, inner in reversed([*pairwise(path)]):
        for _, block in ast.iter_fields(outer):
            if isinstance(block, list) and inner in block:
                yield from (it for done in block[: block.index(inner)] for it in ast.walk(done))
        if isinstance(outer, ast.FunctionDef):
            return


def _names(node: ast.AST) -> set[str]:
    """`self.a` is one name, so that it does not stand for `self.b`."""
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
        return {ast.unparse(node)}
    own = {node.id} if isinstance(node, ast.Name) else set()
    return own.union(*map(_names, ast.iter_child_nodes(node)))
