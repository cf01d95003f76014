"""Arguments and options that several commands share, and how help and usage errors are shown."""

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
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        "--exclude", metavar="GLOB", help="Leave these paths out of a diff. Repeat it for more."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Do everything but write.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]

Verify = Literal["auto", "static", "import"]

_TEXT = (str, str | None, list[str], list[str] | None)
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
        """Each argument by its metavar, to which typer would add braces, brackets and dots."""
        arguments = (parameter for parameter in self.params if isinstance(parameter, TyperArgument))
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Arguments without their Python types, which typer would show."""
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
        _skip_needless_conversions(self, ctx)
        with _explaining(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _explaining(ctx):
            return super().invoke(ctx)


def _skip_needless_conversions(command: Any, ctx: Any) -> None:
    """Hand text, and options that were not given, to the command as they are.

    From 0.29 on, typer converts even these with pydantic, which takes longer to load than `status`
    takes to run. It still converts numbers and paths, and reports every wrong value.
    """
    types = get_type_hints(command.callback) if command.callback else {}
    for parameter in command.get_params(ctx):
        parameter.process_value = partial(_process, parameter, types.get(parameter.name))


def _process(parameter: Any, kind: object, ctx: Any, value: Any) -> Any:
    if value is None or value == ():
        is_ready = not parameter.required
    else:
        is_ready = kind in _TEXT or (kind == Verify and value in get_args(Verify))
    if not is_ready:
        return type(parameter).process_value(parameter, ctx, value)
    if parameter.callback:
        return parameter.callback(ctx, parameter, value)
    return list(value) if isinstance(value, tuple) else value


@contextmanager
def _explaining(outer: Any) -> Iterator[None]:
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
