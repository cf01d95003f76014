"""Reading and setting spec-disable's threshold on a running server."""

from collections.abc import Sequence
from dataclasses import dataclass

from patchkit.tuning.frameworks import find_server
from patchkit.tuning.http_client import connect
from patchkit.tuning.server import Activity, ServerInfo
from patchkit.tuning.setting import Setting, to_wire


@dataclass(frozen=True)
class Threshold:
    """The result of `threshold`. `previous` is None if the value was only read."""

    server: ServerInfo
    value: Setting
    previous: Setting | None = None


@dataclass(frozen=True)
class ServerStatus:
    """The result of `server_status`. `threshold` is None if the server lacks spec-disable."""

    server: ServerInfo
    threshold: Setting | None
    ranks: Sequence[Activity] = ()


def server_status(url: str) -> ServerStatus:
    """Ask a running server whether it has spec-disable, and what that has chosen."""
    with connect(url) as connection:
        server = find_server(connection)
        if not server.has_patch:
            return ServerStatus(server.info, None)
        return ServerStatus(server.info, server.threshold(), server.activity())


def threshold(url: str, value: Setting | None = None) -> Threshold:
    """Read a running server's threshold, or set it until the server restarts."""
    if value is not None:
        to_wire(value)  # reject an invalid value before connecting
    with connect(url) as connection:
        server = find_server(connection)
        server.require_patch()
        if value is None:
            return Threshold(server.info, server.threshold())
        server.require_live_threshold()
        previous = server.thresholds()[0]
        server.set_threshold(value)
        return Threshold(server.info, value, previous)
