"""The `threshold` command, and `status URL`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Json

if TYPE_CHECKING:
    from patchkit.tuning.server import ServerInfo
    from patchkit.tuning.setting import Setting

Url = Annotated[
    str,
    typer.Argument(
        metavar="URL", help="The SGLang or vLLM server, as http://HOST:PORT.", show_default=False
    ),
]


def command(
    url: Url,
    value: Annotated[
        str | None,
        typer.Argument(
            metavar="[N|auto|always|never]",
            help="Speculate up to batch size N, where it is faster, always or never. "
            "Omit to show the current value.",
            autocompletion=lambda: ["auto", "always", "never"],
            show_default=False,
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show or set a running server's spec-disable threshold.

    A change lasts until the server restarts. API keys are read from SGLANG_API_KEY and
    SGLANG_ADMIN_API_KEY, or for vLLM from VLLM_API_KEY and PATCHKIT_ADMIN_KEY.
    """
    setting = None if value is None else _parse(value)
    with output.running(as_json):
        result = patchkit.threshold(url, setting)
    with output.after_the_change():
        if as_json:
            output.print_json(
                server=asdict(result.server), threshold=result.value, previous=result.previous
            )
            return
        server_line(result.server)
        history = f"launched with {result.server.launched_with}"
        if result.previous is not None:
            history = f"was {result.previous}, {history}"
        output.line("Threshold", f"{_meaning(result.value)} ({history})")


def print_status(url: str, as_json: bool) -> bool:
    """Print what a running server says of spec-disable, and return whether it has the patch."""
    with output.running(as_json):
        result = patchkit.server_status(url)
    state = "absent" if result.threshold is None else "applied"
    if as_json:
        output.print_json(patches=[{"name": "spec-disable", "state": state}], **asdict(result))
        return state == "applied"
    server_line(result.server)
    output.line(state, "spec-disable", output.STATE_COLOURS[state])
    if result.threshold is not None:
        launch = f"launched with {result.server.launched_with}"
        output.line("Threshold", f"{_meaning(result.threshold)} ({launch})")
    for number, rank in enumerate(result.ranks):
        facts = ["on" if rank.drafting else "off", f"{rank.skipped_steps:,} steps skipped"]
        if result.threshold == "auto" and rank.threshold == "never":
            facts.append("not yet measured to be faster at any batch size")
        elif result.threshold == "auto":
            facts.append(f"so far chosen for batches up to {rank.threshold}")
        prefix = f"rank {number}: " if len(result.ranks) > 1 else ""
        output.line("Drafting", prefix + "; ".join(facts))
    return state == "applied"


def server_line(server: "ServerInfo") -> None:
    facts = [f"{server.framework} {server.version}", server.model]
    facts.append(server.algorithm or "no speculation")
    if server.ranks > 1:
        facts.append(f"{server.ranks} data-parallel ranks")
    output.line("Server", f"{server.url} ({', '.join(facts)})", "cyan")


def _parse(value: str) -> "Setting":
    if value == "auto":
        return "auto"
    if value == "always":
        return "always"
    if value == "never":
        return "never"
    if value.isdecimal():
        return int(value) or "always"  # 0 means "always", as it does for the flag
    raise typer.BadParameter(
        "give a batch size, `auto`, `always` (speculation on) or `never` (off)"
    )


def _meaning(setting: "Setting") -> str:
    if setting == "auto":
        return "auto: speculates where the server measures it to be faster"
    if isinstance(setting, int):
        return f"{setting}: speculates up to a batch of {setting}"
    return f"{setting}: speculation is {'on' if setting == 'always' else 'off'}"
