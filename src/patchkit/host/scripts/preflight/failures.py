"""What the framework may not do during preflight, and whether an error is the command's fault.

An error may also come from what preflight has to do without: a GPU, the network or the model.
"""

import ast
import errno
import itertools
import multiprocessing.process
import os
import re
import socket
import sys
import traceback
from typing import Any, NoReturn

from patchkit.host.redaction import without_values
from patchkit.host.scripts.preflight.report import (
    Report,
    depends_on_gpu,
    depends_on_model,
    enclosing,
    has_gpu,
)

_GATE = "--speculative-disable-batch-threshold"
_OFFLINE = ("OfflineModeIsEnabled", "LocalEntryNotFoundError")

# pydantic repeats its input, cut short at a place that may lie inside a key.
_PYDANTIC_TAIL = re.compile(
    r" \[type=.*?input_type=\w+\]|\s+For further information visit \S+", re.DOTALL
)

_NETWORK = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}
_NEW_SERVER = {"os.exec", "os.fork"}
_NO_NETWORK = "preflight does not use the network"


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


class Stopped(BaseException):
    """Not an Exception, which the framework would catch."""


class Guards:
    """Blocks what preflight may not do, whichever way the framework's code goes."""

    def __init__(self) -> None:
        self.trusts_remote_code = False
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
        _pretend_to_bind()
        multiprocessing.process.BaseProcess.start = _start_nothing  # type: ignore[method-assign]
        sys.addaudithook(self._watch)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _NETWORK:
            raise OSError(errno.ENETUNREACH, _NO_NETWORK)
        if event in _NEW_SERVER:
            _start_nothing()
        is_remote = event == "exec" and "/transformers_modules/" in arguments[0].co_filename
        if is_remote and not self.trusts_remote_code:
            raise Stopped("it would run the model's own code, without --trust-remote-code")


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
    return any(type(it).__name__ in _OFFLINE or _NO_NETWORK in str(it) for it in seen)


def _said(error: BaseException, frames: list[traceback.FrameSummary]) -> str:
    if type(error) in (ValueError, AssertionError, Stopped) and str(error):
        return str(error)
    if type(error) is AssertionError:
        for test in (it.test for it in enclosing(frames[-1]) if isinstance(it, ast.Assert)):
            return f"this must hold, and does not: {ast.unparse(test)}"
    return f"{type(error).__name__}: {error}"


def _start_nothing(self: object = None) -> NoReturn:
    raise Stopped("it would start another process first")


def _pretend_to_bind() -> None:
    """vLLM binds its port before it checks its arguments, and asks for spare ones meanwhile."""
    spare_ports, addresses = itertools.count(49152), {}

    def bind(self: socket.socket, address: Any) -> None:
        is_port = isinstance(address, tuple)
        addresses[id(self)] = (address[0], address[1] or next(spare_ports)) if is_port else address

    stand_ins = {
        "bind": bind,
        "listen": lambda self, backlog=0: None,
        "getsockname": lambda self: addresses.get(id(self), ("0.0.0.0", 0)),
    }
    for name, method in stand_ins.items():
        setattr(socket.socket, name, method)
