"""Arguments and options that several commands share, and how help and usage errors are shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from patchkit.cli import output
from patchkit.host.errors import Problem
from patchkit.patch.discovery import catalogue_names

Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="TREE",
        help="A repository root, the package's folder, a site-packages folder, a virtual "
        "environment, or sglang==0.5.9 for a scratch copy of that release.",
    ),
]
Python = Annotated[
    str | None,
    typer.Option("--python", metavar="EXE", help="The serving interpreter. Enough by itself."),
]
Hosts = Annotated[
    list[str] | None,
    typer.Option(
        "--host", metavar="HOST", help="The ssh host that has the tree. Repeat for several."
    ),
]
OneHost = Annotated[
    list[str] | None, typer.Option("--host", metavar="HOST", help="The ssh host that has the tree.")
]
Base = Annotated[
    str | None,
    typer.Option(
        "--base",
        metavar="TREE",
        help="The tree that a diff was made against, such as sglang==0.5.9.",
    ),
]
Recount = Annotated[
    bool,
    typer.Option("--recount", help="Read a diff in which a hunk has fewer lines than it counts."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Do everything but write.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]

_UsageError: Any = typer.BadParameter.__base__  # typer has no public name for it


def complete_patch(incomplete: str) -> list[str]:
    return [name for name in catalogue_names() if name.startswith(incomplete)]


def patch_argument(help: str, metavar: str) -> object:
    return typer.Argument(
        metavar=metavar, help=help, autocompletion=complete_patch, show_default=False
    )


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Without the braces around what is required, which read as something to type."""
        return [it.strip("{}") for it in super().collect_usage_pieces(ctx)]


class Commands(TyperGroup):
    """Commands under their headings, ahead of the options, and wrong usage like any other error."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        sections: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            summary = (command.help or "").partition("\n")[0]
            sections.setdefault(heading, []).append((name.ljust(width), summary))
        sections["Options"] = [
            *filter(None, (p.get_help_record(ctx) for p in self.get_params(ctx)))
        ]
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
        self.format_epilog(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["json"] = "--json" in (args[: args.index("--")] if "--" in args else args)
        if not args and not ctx.resilient_parsing:
            typer.echo(ctx.get_help(), err=True)
            raise typer.Exit(2)
        with _explaining(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _explaining(ctx):
            return super().invoke(ctx)


@contextmanager
def _explaining(outer: Any) -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        context = error.ctx or outer
        is_ours = type(error) is typer.BadParameter and not (error.param or error.param_hint)
        cause = error.message if is_ours else error.format_message()
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        problem = Problem(
            cause[:1].lower() + cause[1:].removesuffix("."),
            f"see `{context.command_path} --help`",
            details=(f"usage: {usage}",),
        )
        output.problems([problem], "error: ", "red")
        if outer.meta["json"]:
            output.print_json(errors=[asdict(problem)])
        raise typer.Exit(2) from None
