"""Whether an error is the command's fault, or may come from what a rehearsal has to do without."""

import ast
import os
import re
import traceback

from patchkit.host.redaction import without_values
from patchkit.host.scripts.preflight.guards import NO_NETWORK, Stopped
from patchkit.host.scripts.preflight.hardware import (
    depends_on_gpu,
    depends_on_model,
    enclosing,
    has_gpu,
)
from patchkit.host.scripts.preflight.report import Report

_GATE = "--speculative-disable-batch-threshold"
_OFFLINE = ("OfflineModeIsEnabled", "LocalEntryNotFoundError")
# pydantic repeats its input, cut short at a place that may lie inside a key.
_PYDANTIC_TAIL = re.compile(
    r" \[type=.*?input_type=\w+\]|\s+For further information visit \S+", re.DOTALL
)


def plain(text: str) -> str:
    """What the framework said, on one line. It may quote any variable of the launch."""
    return " ".join(_PYDANTIC_TAIL.sub("", without_values(text, os.environ)).split())


def judge(error: BaseException, report: Report, folder: str) -> None:
    error = _unwrapped(error)
    frames = [*traceback.extract_tb(error.__traceback__)]
    inside = [it for it in frames if os.path.realpath(it.filename).startswith(folder + os.sep)]
    place = f"{inside[-1].filename}:{inside[-1].lineno}" if inside else None
    text = plain(_said(error, frames)).rstrip(": ")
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
    if report.lacks_model and depends_on_model(error, frames, inside):
        return "on a stand-in for the model"
    if _needs_the_hub(error):
        return "for want of the network"
    if not report.has_read_arguments:  # no check of the hardware has run yet
        is_driver = re.search(r"lib(cuda|nvidia-ml)\.so", text) and not has_gpu()
        return "for want of a GPU driver" if is_driver else None
    is_hardware = report.lacks_gpu and not has_gpu() and depends_on_gpu(error, frames, inside)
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


def _needs_the_hub(error: BaseException | None) -> bool:
    """By the error's kind: a word such as `cache` is in many a plain refusal."""
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        error = error.__cause__ or error.__context__
    return any(type(it).__name__ in _OFFLINE or NO_NETWORK in str(it) for it in seen)


def _said(error: BaseException, frames: list[traceback.FrameSummary]) -> str:
    if type(error) in (ValueError, AssertionError, Stopped) and str(error):
        return str(error)
    if type(error) is AssertionError:
        for test in (it.test for it in enclosing(frames[-1]) if isinstance(it, ast.Assert)):
            return f"this must hold, and does not: {ast.unparse(test)}"
    return f"{type(error).__name__}: {error}"
