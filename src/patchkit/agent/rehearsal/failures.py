"""Whether an error is the command's fault, or may come from what a rehearsal has to do without."""

import ast
import linecache
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import suppress

from patchkit.agent.rehearsal.guards import NO_NETWORK, Stopped
from patchkit.agent.rehearsal.report import Report

_GATE = "--speculative-disable-batch-threshold"
_HARDWARE = re.compile(
    r"(?<![a-z])((lib)?cu(da|dart|dnn|blas)|[cghnx]pus?|nvml|nvidia|hip|rocm|devices?|platform"
    r"|accelerator|capability|sm_?\d+|hopper|blackwell|triton|flashinfer|kernels?"
    r"|(attention|attn).backends?)(?![a-z])",
    re.IGNORECASE,
)
_OFFLINE = re.compile(r"offline|cache|connect|snapshot|huggingface", re.IGNORECASE)
# pydantic repeats its input, cut short at a place that may lie inside a key.
_PYDANTIC_TAIL = re.compile(
    r" \[type=.*?input_type=\w+\]|\s+For further information visit \S+", re.DOTALL
)


def plain(text: str) -> str:
    return " ".join(_PYDANTIC_TAIL.sub("", text).split())


def judge(error: BaseException, report: Report, folder: str) -> None:
    error = _unwrapped(error)
    frames = [*traceback.extract_tb(error.__traceback__)]
    inside = [it for it in frames if os.path.realpath(it.filename).startswith(folder + os.sep)]
    place = f"{inside[-1].filename}:{inside[-1].lineno}" if inside else None
    is_refusal = type(error) in (ValueError, AssertionError, Stopped) and str(error)
    text = plain(str(error) if is_refusal else f"{type(error).__name__}: {error}").rstrip(": ")
    if isinstance(error, SyntaxError):
        text, place = f"SyntaxError: {error.msg}", f"{error.filename}:{error.lineno}"
    elif hasattr(error, "problem_mark"):  # YAML quotes the line, which may hold a key
        text = plain(re.sub(r":\n +.*\n +\^", "", str(error)))
    is_broken = isinstance(error, SyntaxError | NameError | ImportError)
    if doubt := _doubt(error, text, frames, inside, report):
        report.unchecked(f"the rest of the framework's checks, which stopped {doubt}: {text}")
    elif any(f"{flag} " in text.replace(".", " ") for flag in report.left_out):
        report.unchecked("the rest of the framework's checks: they need a flag that was refused")
    else:
        where = f"{os.path.basename(folder)} does not load: " if is_broken else ""
        mend = "mend or reinstall that" if is_broken else "change the command as it says"
        follows = [f"this was checked without {', '.join(report.left_out)}"]
        report.problem(where + text, mend, *follows[: len(report.left_out)], place=place)
        report.unchecked("the rest of the framework's checks: it stops at its first error")


def _doubt(
    error: BaseException,
    text: str,
    frames: list[traceback.FrameSummary],
    inside: list[traceback.FrameSummary],
    report: Report,
) -> str | None:
    if isinstance(error, Stopped):
        return "here"
    if isinstance(error, SyntaxError | NameError) or text.startswith(_GATE):
        return None
    if report.lacks_model:
        return "on a stand-in for the model"
    if NO_NETWORK in text or (report.uses_hub and _OFFLINE.search(text)):
        return "for want of the network"
    if not report.has_read_arguments:  # no check of the hardware has run yet
        is_driver = re.search(r"lib(cuda|nvidia-ml)\.so", text)
        return "for want of a GPU driver" if is_driver else None
    last = frames[frames.index(inside[-1]) :] if inside else []
    signs = [
        text if isinstance(error, ImportError | OSError) else re.sub(r"\S*/\S*", "", text),
        *(f"{it.name} {it.line}" for it in last),
        *(condition for it in inside for condition in _conditions(it, it is inside[-1])),
    ]
    is_hardware = report.lacks_gpu and any(map(_HARDWARE.search, signs))
    return "perhaps for want of a GPU" if is_hardware else None


def _unwrapped(error: BaseException) -> BaseException:
    """For one of pydantic's, what the validator raised, or else the fields that are wrong."""
    if not (hasattr(error, "errors") and hasattr(error, "title")):
        return error
    found = error.errors()
    if len(found) == 1 and isinstance(cause := found[0].get("ctx", {}).get("error"), Exception):
        return cause
    fields = "; ".join(f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in found)
    return ValueError(f"in {error.title}, {fields}").with_traceback(error.__traceback__)


def _conditions(frame: traceback.FrameSummary, is_last: bool) -> Iterator[str]:
    """The tests that led to a line and, for the line that failed, those of earlier returns."""
    line = frame.lineno or 0
    with suppress(SyntaxError):
        nodes: list[ast.AST] = [ast.parse("".join(linecache.getlines(frame.filename)))]
        while nodes:
            for node in ast.iter_child_nodes(nodes.pop()):
                first, last = getattr(node, "lineno", line), getattr(node, "end_lineno", line)
                if first <= line <= last:
                    nodes.append(node)
                    if isinstance(node, ast.If | ast.Assert):
                        yield ast.unparse(node.test)
                elif isinstance(node, ast.If) and is_last and last < line:
                    returns = isinstance(node.body[-1], ast.Return)
                    yield ast.unparse(node.test) if returns else ""
