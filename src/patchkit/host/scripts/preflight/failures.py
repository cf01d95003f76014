"""Keeps the framework from serving during preflight, and decides what its errors mean.

An error may be the command's fault, or may come from the lack of a GPU, the network or the model.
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

THRESHOLD_FLAG = "--speculative-disable-batch-threshold"
_OFFLINE = ("OfflineModeIsEnabled", "LocalEntryNotFoundError")

# pydantic repeats its input truncated, so a key in it would not be recognised and hidden.
_PYDANTIC_TAIL = re.compile(
    r" \[type=.*?input_type=\w+\]|\s+For further information visit \S+", re.DOTALL
)

_NETWORK = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}
_NEW_SERVER = {"os.exec", "os.fork"}
_NO_NETWORK = "preflight does not use the network"


def one_line(text: str) -> str:
    """A message from the framework on one line, without the values of environment variables."""
    return " ".join(_PYDANTIC_TAIL.sub("", without_values(text, os.environ)).split())


def report_error(error: BaseException, report: Report, folder: str) -> None:
    """Report an error as a problem, or as unchecked if the command may not be at fault."""
    error = _unwrapped(error)
    frames = [*traceback.extract_tb(error.__traceback__)]
    inside = [
        frame for frame in frames if os.path.realpath(frame.filename).startswith(folder + os.sep)
    ]
    place = f"{inside[-1].filename}:{inside[-1].lineno}" if inside else None
    text = one_line(_message(error, frames)).rstrip(": ")
    if isinstance(error, SyntaxError):
        text, place = f"SyntaxError: {error.msg}", f"{error.filename}:{error.lineno}"
    elif hasattr(error, "problem_mark"):  # YAML quotes the line, which may hold a key
        text = one_line(re.sub(r":\n +.*\n +\^", "", str(error)))
    is_broken = isinstance(error, SyntaxError | NameError | ImportError)
    if reason := _other_cause(error, text, frames, inside, report):
        report.unchecked(f"the rest of the framework's checks, which stopped {reason}: {text}")
    elif any(f"{flag} " in text.replace(".", " ") for flag in report.left_out):
        report.unchecked("the rest of the framework's checks: they need a flag that was refused")
    else:
        where = f"{os.path.basename(folder)} does not load: " if is_broken else ""
        next_step = "fix or reinstall it" if is_broken else "change the command accordingly"
        details = []
        if report.left_out:
            details.append(f"this was checked without {', '.join(report.left_out)}")
        report.problem(where + text, next_step, *details, place=place)
        report.unchecked("the rest of the framework's checks: it stops at its first error")


class Stopped(BaseException):
    """Stops the framework. It is not an Exception, because the framework would catch that."""


class Sandbox:
    """Blocks the network, new processes and a model's own code, whatever the framework does."""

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


def _other_cause(
    error: BaseException,
    text: str,
    frames: list[traceback.FrameSummary],
    inside: list[traceback.FrameSummary],
    report: Report,
) -> str | None:
    """What else than the command may have caused the error, worded to follow "stopped"."""
    if isinstance(error, Stopped):
        return "here"
    if isinstance(error, SyntaxError | NameError) or text.startswith(THRESHOLD_FLAG):
        return None
    if report.lacks_model and depends_on_model(error, frames, inside, report.given):
        return "on a placeholder for the model"
    if _needs_the_hub(error):
        return "because they need the network"
    if not report.has_read_arguments:  # no check of the hardware has run yet
        is_driver = re.search(r"lib(cuda|nvidia-ml)\.so", text) and not has_gpu()
        return "because there is no GPU driver" if is_driver else None
    is_hardware = report.lacks_gpu and not has_gpu() and depends_on_gpu(error, frames, inside)
    return "possibly because there is no GPU" if is_hardware else None


def _unwrapped(error: BaseException) -> BaseException:
    """For a pydantic error, what the validator raised, or else a list of the invalid fields."""
    if not (hasattr(error, "errors") and hasattr(error, "title")):
        return error
    found = error.errors()
    if len(found) == 1 and isinstance(cause := found[0].get("ctx", {}).get("error"), Exception):
        return cause
    fields = "; ".join(f"{'.'.join(map(str, field['loc']))}: {field['msg']}" for field in found)
    return ValueError(f"in {error.title}, {fields}").with_traceback(error.__traceback__)


def _needs_the_hub(error: BaseException | None) -> bool:
    """Judged by the error's type, since ordinary errors also mention words such as `cache`."""
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        error = error.__cause__ or error.__context__
    return any(type(cause).__name__ in _OFFLINE or _NO_NETWORK in str(cause) for cause in seen)


def _message(error: BaseException, frames: list[traceback.FrameSummary]) -> str:
    if type(error) in (ValueError, AssertionError, Stopped) and str(error):
        return str(error)
    if type(error) is AssertionError:
        for test in (node.test for node in enclosing(frames[-1]) if isinstance(node, ast.Assert)):
            return f"assertion failed: {ast.unparse(test)}"
    return f"{type(error).__name__}: {error}"


def _start_nothing(self: object = None) -> NoReturn:
    raise Stopped("it would start another process first")


def _pretend_to_bind() -> None:
    """vLLM binds its port before it checks its arguments, and asks for spare ones meanwhile."""
    spare_ports, addresses = itertools.count(49152), {}

    def bind(self: socket.socket, address: Any) -> None:
        is_port = isinstance(address, tuple)
        addresses[id(self)] = (address[0], address[1] or next(spare_ports)) if is_port else address

    fakes = {
        "bind": bind,
        "listen": lambda self, backlog=0: None,
        "getsockname": lambda self: addresses.get(id(self), ("0.0.0.0", 0)),
    }
    for name, method in fakes.items():
        setattr(socket.socket, name, method)
