"""What a rehearsal may not do, whichever way the framework's code goes."""

import errno
import itertools
import multiprocessing.process
import os
import socket
import sys
from typing import Any, NoReturn

_NETWORK = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}
_NEW_SERVER = {"os.exec", "os.fork"}
NO_NETWORK = "preflight does not use the network"


class Stopped(BaseException):
    """Not an Exception, which the framework would catch."""


class Guards:
    def __init__(self) -> None:
        self.trusts_remote_code = False
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
        _pretend_to_bind()
        multiprocessing.process.BaseProcess.start = _start_nothing  # type: ignore[method-assign]
        sys.addaudithook(self._watch)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _NETWORK:
            raise OSError(errno.ENETUNREACH, NO_NETWORK)
        if event in _NEW_SERVER:
            _start_nothing()
        is_remote = event == "exec" and "/transformers_modules/" in arguments[0].co_filename
        if is_remote and not self.trusts_remote_code:
            raise Stopped("it would run the model's own code, without --trust-remote-code")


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
