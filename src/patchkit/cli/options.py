"""Shared arguments and options, and the formatting of help and usage errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_type_hints

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from patchkit.cli import output
from patchkit.host.errors import Problem
from patchkit.patch.discovery import catalogue_names

Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="TREE",
        help="The install to work on: a repository root, package folder, site-packages folder or "
        "virtual environment. A release, such as sglang==0.5.9, selects a scratch copy.",
    ),
]
Python = Annotated[
    str | None,
    typer.Option(
        "--python",
        metavar="EXE",
        help="The Python that runs the server. Without --target, use the install that it imports.",
    ),
]
Hosts = Annotated[
    list[str] | None,
    typer.Option("--host", metavar="HOST", help="Run on this ssh host. Can be repeated."),
]
OneHost = Annotated[
    list[str] | None, typer.Option("--host", metavar="HOST", help="Run on this ssh host.")
]
Base = Annotated[
    str | None,
    typer.Option(
        "--base",
        metavar="TREE",
        help="The tree or release that a diff was made against, such as sglang==0.5.9.",
    ),
]
Recount = Annotated[
    bool,
    typer.Option("--recount", help="Accept a diff whose hunk headers have wrong line counts."),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        "--exclude", metavar="GLOB", help="Skip matching paths in a diff. Can be repeated."
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check and report what would change, without writing.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

Verify = Literal["auto", "static", "import"]
VERIFY_HELP = (
    "How to verify the patched modules: auto imports them if possible, static never imports "
    "them, and import fails if they cannot be imported."
)

_STRING_TYPES = (str, str | None, list[str], list[str] | None)
_UsageError: Any = typer.BadParameter.__base__  # typer has no public name for it


def complete_patch(incomplete: str) -> list[str]:
    return [name for name in catalogue_names() if name.startswith(incomplete)]


def patch_argument(help: str, metavar: str) -> object:
    return typer.Argument(
        metavar=metavar, help=help, autocompletion=complete_patch, show_default=False
    )


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _skip_needless_conversions(self, ctx)
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Show each argument as its plain metavar; typer would add braces, brackets and dots."""
        arguments = (parameter for parameter in self.params if isinstance(parameter, TyperArgument))
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the arguments without their Python types, which typer would show."""
        arguments, options = [], []
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                suffix = "  [required]" if parameter.required else ""
                arguments.append((str(parameter.metavar), f"{parameter.help}{suffix}"))
            elif record := parameter.get_help_record(ctx):
                options.append(record)
        for heading, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


class Commands(TyperGroup):
    """A group that lists commands by heading, and reports wrong usage like any other error."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        sections: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            summary = (command.help or "").partition("\n")[0]
            sections.setdefault(heading, []).append((name.ljust(width), summary))
        records = [parameter.get_help_record(ctx) for parameter in self.get_params(ctx)]
        sections["Options"] = [record for record in records if record]
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
        self.format_epilog(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["json"] = "--json" in (args[: args.index("--")] if "--" in args else args)
        if not args and not ctx.resilient_parsing:
            typer.echo(ctx.get_help(), err=True)
            raise typer.Exit(2)
        _skip_needless_conversions(self, ctx)
        with _reporting_usage_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _reporting_usage_errors(ctx):
            return super().invoke(ctx)


def _skip_needless_conversions(command: Any, ctx: Any) -> None:
    """Pass strings and omitted options to the command without converting them.

    Since 0.29, typer converts even these with pydantic, which takes longer to import than `status`
    takes to run. Numbers and paths are still converted, and invalid values reported.
    """
    types = get_type_hints(command.callback) if command.callback else {}
    for parameter in command.get_params(ctx):
        parameter.process_value = partial(_process_value, parameter, types.get(parameter.name))


def _process_value(parameter: Any, kind: object, ctx: Any, value: Any) -> Any:
    if value is None or value == ():
        is_ready = not parameter.required
    else:
        is_ready = kind in _STRING_TYPES or (kind == Verify and value in get_args(Verify))
    if not is_ready:
        return type(parameter).process_value(parameter, ctx, value)
    if parameter.callback:
        return parameter.callback(ctx, parameter, value)
    return list(value) if isinstance(value, tuple) else value


@contextmanager
def _reporting_usage_errors(outer: Any) -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        context = error.ctx or outer
        is_ours = type(error) is typer.BadParameter and not (error.param or error.param_hint)
        cause = error.message if is_ours else error.format_message()
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        is_removed = getattr(error, "option_name", None) in ("--partial", "--variant", "--when")
        problem = Problem(
            cause[:1].lower() + cause[1:].removesuffix("."),
            "use `patchkit rebase`" if is_removed else f"see `{context.command_path} --help`",
            details=(f"usage: {usage}",),
        )
        output.problems([problem], "error: ", "red")
        if outer.meta["json"]:
            output.print_json(errors=[asdict(problem)])
        raise typer.Exit(2) from None
