"""Generates the reference sections of the docs. Each lies between two HTML comments."""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import typer

import patchkit
from patchkit.cli import build_app
from patchkit.edits.base import SyntaxEdit

ROOT = Path(__file__).parents[1]


def commands() -> Iterator[str]:
    found = dict(_leaves(typer.main.get_command(build_app())))
    yield _table(
        ["command", "does"],
        ([f"`{_usage(name, command)}`", _prose(command.help)] for name, command in found.items()),
    )
    yield "## Options"
    owners = defaultdict(list)
    for name, command in found.items():
        for option in _parameters(command, "option"):
            owners[_spelling(option, command), _meaning(option)].append(name)
    yield _table(
        ["option", "on", "meaning"],
        (
            [spelling, _names(names, [*found]), meaning]
            for (spelling, meaning), names in owners.items()
        ),
    )
    yield "`patchkit --install-completion` sets up shell completion."


def patches() -> Iterator[str]:
    for folder in sorted((ROOT / "patches").glob("*/patch.py")):
        [patch] = patchkit.load_patches(folder.parent)
        yield f"## {patch.name}"
        yield _filled(f"For {' and '.join(patch.packages)}. {patch.summary}.")
        yield from map(_filled, inspect.cleandoc(patch.description).split("\n\n"))
        for package in patch.packages:
            first = patch.evidence_for(package)[0]  # the most thorough entry
            gaps = f" **Not tested:** {' '.join(first.not_proven)}" if first.not_proven else ""
            yield _filled(f"**Tested on** {first.hardware}.{gaps}")


def edits() -> Iterator[str]:
    exported = (getattr(patchkit, name) for name in patchkit.__all__ if name != "Edit")
    classes = [
        value for value in exported if isinstance(value, type) and issubclass(value, patchkit.Edit)
    ]
    yield _table(
        ["edit", "does"], ([f"`{_call(edit)}`", _prose(edit.__doc__ or "")] for edit in classes)
    )


def pages() -> dict[Path, str]:
    """Return the up-to-date content of each page."""
    result = {}
    for name, part in {"commands": commands, "catalogue": patches, "edits": edits}.items():
        page = ROOT / "docs" / f"{name}.md"
        start = f"<!-- the {part.__name__}: scripts/reference writes it -->\n"
        end = f"<!-- end of the {part.__name__} -->\n"
        text = page.read_text()
        before, after = text[: text.index(start)], text[text.index(end) :]
        result[page] = before + start + "\n\n".join(part()) + "\n" + after
    return result


def _leaves(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _leaves(command, f"{prefix}{name} ")
        elif not command.hidden:
            yield prefix + name, command


def _parameters(command: Any, kind: str) -> list[Any]:
    return [
        parameter
        for parameter in command.params
        if parameter.param_type_name == kind and not parameter.hidden
    ]


def _usage(name: str, command: Any) -> str:
    arguments = [argument.metavar for argument in _parameters(command, "argument")]
    needed = [
        f"{option.opts[0]} {option.metavar}"
        for option in _parameters(command, "option")
        if option.required
    ]
    return " ".join([name, *arguments, *needed])


def _spelling(option: Any, command: Any) -> str:
    kind = get_type_hints(command.callback)[option.name]
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    value = option.metavar or "|".join(choices)
    if not (value or option.is_flag):
        value = option.name.upper()
    return ", ".join(
        f"`{f'{flag} {value}'.strip()}`" for flag in option.opts + option.secondary_opts
    )


def _meaning(option: Any) -> str:
    default = option.default
    has_default = default is not None and not option.is_flag
    return _prose(option.help) + (f" Default: `{default}`." if has_default else "")


def _names(names: Sequence[str], everything: Sequence[str]) -> str:
    others = [name for name in everything if name not in names]
    if 0 < len(others) < 3:
        return f"all but {_names(others, everything)}"
    return ", ".join(f"`{name}`" for name in names)


def _call(edit: type) -> str:
    """Return an edit's signature, without the keywords that all syntax edits share."""
    parameters = inspect.signature(edit).parameters.values()
    words = [
        f"{parameter.name}=" if parameter.kind is parameter.KEYWORD_ONLY else parameter.name
        for parameter in parameters
    ]
    shared = (
        ("under=", "within=", "stay=", "exact=", "past=", "repeats=")
        if issubclass(edit, SyntaxEdit)
        else ()
    )
    return f"{edit.__name__}({', '.join(word for word in words if word not in shared)})"


def _prose(text: str) -> str:
    """Convert help text to Markdown: flags, variables and <this> become code."""
    code = r"`[^`]*`|((?<![\w-])--[\w=-]*\w|\b[A-Z]+_[A-Z_]+\b|<[^<>]+>)"
    return re.sub(
        code, lambda match: f"`{match[1]}`" if match[1] else match[0], " ".join(text.split())
    )


def _filled(text: str) -> str:
    return textwrap.fill(_prose(text), 100, break_on_hyphens=False, break_long_words=False)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows)]
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(head) + "|", *rest])


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
