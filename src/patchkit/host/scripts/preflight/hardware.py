"""Whether the code that raised an error had asked about the GPU, or about the model.

The error's own words are no sign: `base_gpu_id must be non-negative` holds on any machine.
"""

import ast
import glob
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from traceback import FrameSummary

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


def enclosing(frame: FrameSummary) -> list[ast.AST]:
    """The statements around a frame's line, the outermost first."""
    line = frame.lineno or 0
    with suppress(SyntaxError):
        module = ast.parse("".join(linecache.getlines(frame.filename)))
        statements = (it for it in ast.walk(module) if isinstance(it, ast.stmt))
        return [it for it in statements if it.lineno <= line <= (it.end_lineno or 0)]
    return []
