"""Write a patch as Python source: each dataclass as a constructor call, without its defaults.

Repeated addresses and paths become constants, and strings are quoted as `ruff format` would.
"""

import ast
import keyword
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import groupby
from typing import Any

from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.files import AddFile, AddModule, read_script
from patchkit.edits.reword import Reword
from patchkit.host.errors import refusal
from patchkit.patch.model import Check, Patch, Variant
from patchkit.syntax.snippet import dedented
from patchkit.syntax.source import parse

_WIDTH = 88
_INDENT = "    "

# The arguments of syntax edits that are dedented when they are read.
_CODE_ARGUMENTS = {"code", "old", "new", "into", "item", "keyword"}
_CODE_ARGUMENTS |= {
    "pattern",
    "holder",
    "call",
    "through",
    "leaves",
    "ending",
    "after",
    "before",
    "within",
}
_WRITTEN_LAST = {"under", "within", "stay", "exact", "past", "repeats", "edits", "variants"}

_RESERVED = ("PATCH", "FILES", "EDITS")


@dataclass
class Rendered:
    """Source, the names that it needs from patchkit, and the files that must lie beside it.

    With any files, it needs `pathlib.Path` too.
    """

    text: str = ""
    names: set[str] = field(default_factory=set)
    files: dict[str, bytes] = field(default_factory=dict)


def patch_text(patch: Patch, files_folder: str) -> Rendered:
    """Render a whole patch file."""
    edits = [edit for variant in patch.variants for edit in variant.edits]
    return _module_text("PATCH", patch, _Renderer(_Constants(edits), files_folder, ["FILES"]))


def split_patch_text(patch: Patch, files_folder: str) -> Rendered:
    """Render a patch without variants as a short file, and a file in `edits/` for each module."""
    entries: list[Edit | _Source] = []
    modules: dict[str, str] = {}
    for subject, group in groupby(patch.edits, _edited_module):
        edits = list(group)
        if subject is None:
            entries += edits
            continue
        taken = {name.upper() for name in (*modules, *keyword.kwlist)}
        name = _name(subject, taken).lower()
        renderer = _Renderer(_Constants(edits), files_folder, ())
        modules[name] = _module_text("EDITS", edits, renderer).text
        entries.append(_Source(f"*{name}.EDITS"))
    constants = _Constants([entry for entry in entries if isinstance(entry, Edit)])
    renderer = _Renderer(constants, files_folder, ["FILES"], edits=entries)
    imports = import_text(".edits", set(modules)) if modules else ""
    result = _module_text("PATCH", patch, renderer, imports)
    result.files |= {f"edits/{name}.py": text.encode() for name, text in modules.items()}
    return result


def _edited_module(edit: Edit) -> str | None:
    return edit.subject if isinstance(edit, SyntaxEdit) else None


def _module_text(
    variable: str, value: object, renderer: "_Renderer", imports: str = ""
) -> Rendered:
    """Render a module that assigns one value, with the imports and constants that it needs."""
    constants, files_folder = renderer.constants, renderer.folder
    definition = f"{variable} = {renderer.code(value, '', len(f'{variable} = '))}"
    result = renderer.result
    assignments = [_assignment(name, quoted(stem)) for stem, name in constants.names.items()]
    if result.files:
        assignments.insert(0, f"FILES = {' / '.join(_beside(files_folder))}")
    parts = [import_text("patchkit", result.names), imports, "\n".join(assignments), definition]
    if result.files:
        parts.insert(0, "from pathlib import Path")
    result.text = "\n\n".join(part for part in parts if part) + "\n"
    return result


def expression_text(value: object, files_folder: str, depth: int = 0) -> Rendered:
    """An expression that can go into any patch file, on a line that is indented `depth` times."""
    renderer = _Renderer(_Constants(), files_folder, _beside(files_folder))
    renderer.result.text = renderer.code(value, _INDENT * depth, len(_INDENT * depth))
    return renderer.result


def import_text(module: str, names: set[str]) -> str:
    line = f"from {module} import {', '.join(sorted(names, key=str.lower))}"
    if len(line) <= _WIDTH:
        return line
    lines = (f"{_INDENT}{name},\n" for name in sorted(names, key=str.lower))
    return f"from {module} import (\n{''.join(lines)})"


def meaning(value: object) -> object:
    """A form for comparing patches, which ignores how code is indented and where files are kept."""
    if is_dataclass(value):
        return type(value), [
            (name, meaning(argument)) for name, argument, _ in _arguments_of(value)
        ]
    return list(map(meaning, value)) if isinstance(value, list | tuple) else value


def quoted(text: str) -> str:
    """Return a one-line string literal for any text."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    escaped = (char if char.isprintable() and char != "\\" else ascii(char)[1:-1] for char in text)
    return quote + "".join(escaped).replace(quote, f"\\{quote}") + quote


@dataclass
class _Source:
    """Code to write as it is."""

    text: str


class _Constants:
    """Names for the addresses and paths that a patch would otherwise repeat.

    A class or function that several edits address gets a constant. So does a module or file that
    several other edits address.
    """

    def __init__(self, edits: Sequence[Edit] = ()) -> None:
        scopes = Counter(map(_outermost_scope, edits))
        stems = Counter(
            _outermost_scope(edit) if scopes[_outermost_scope(edit)] > 1 else edit.subject
            for edit in edits
        )
        self.names: dict[str, str] = {}
        taken = set(_RESERVED)
        repeated = [stem for stem, count in stems.items() if count > 1]
        # A class is often named after its module, and gets the shorter name.
        for stem in sorted(repeated, key=lambda stem: ":" not in stem):
            self.names[stem] = _name(stem, taken)
            taken.add(self.names[stem])
        self.names = {stem: self.names[stem] for stem in repeated}

    def address(self, edit: Edit) -> str:
        """The code for an edit's first argument."""
        for stem in (_outermost_scope(edit), edit.subject):
            if name := self.names.get(stem):
                rest = edit.address.removeprefix(stem)
                return f'f"{{{name}}}{rest}"' if rest else name
        return quoted(edit.address)


@dataclass(frozen=True)
class _CarriedFile:
    """The content of a `source` argument, and the path at which to store it beside the patch."""

    path: str
    content: bytes


@dataclass
class _Renderer:
    constants: _Constants
    folder: str
    folder_code: Sequence[str]
    result: Rendered = field(default_factory=Rendered)
    edits: Sequence[Edit | _Source] = ()
    """What to write in place of the patch's own edits, if they are in other files."""

    def code(self, value: object, indent: str, used: int) -> str:
        """Render a value. `used` is the width of the other text on its line."""
        if isinstance(value, _Source):
            return value.text
        if isinstance(value, _CarriedFile):
            operands = [*self.folder_code, quoted(self._keep(value))]
            fits = used + _width(" / ".join(operands)) <= _WIDTH
            return (" / " if fits else f"\n{indent}/ ").join(operands)
        if isinstance(value, str):
            if (
                "\n" in value
                and isinstance(value, _Code)
                and (text := _block_literal(value, indent))
            ):
                return text
            fits = used + _width(quoted(value)) <= _WIDTH
            return quoted(value) if fits else f"\n{indent}".join(_line_by_line(value))
        if isinstance(value, list | tuple):
            has_calls = any(map(is_dataclass, value))
            items = [("", item) for item in value]
            return self._bracketed("[", items, "]", indent, _WIDTH if has_calls else used)
        if isinstance(value, Mapping):
            entries = [(f"{quoted(key)}: ", item) for key, item in value.items()]
            return self._bracketed("{", entries, "}", indent, used)
        if is_dataclass(value):
            self.result.names.add(name := type(value).__name__)
            items = [
                (
                    f"{key}=" if is_named else "",
                    self.edits if key == "edits" and self.edits else argument,
                )
                for key, argument, is_named in _arguments_of(value)
            ]
            if isinstance(value, Edit):
                items[0] = ("", _Source(self.constants.address(value)))
            return self._bracketed(f"{name}(", items, ")", indent, used)
        if value is None or isinstance(value, int | float):
            return repr(value)
        raise refusal(f"{value!r} cannot be written as source", "write that edit by hand")

    def _bracketed(
        self, left: str, items: Sequence[tuple[str, object]], right: str, indent: str, used: int
    ) -> str:
        inner = indent + _INDENT
        parts = [key + self.code(value, inner, len(f"{inner}{key},")) for key, value in items]
        flat = f"{left}{', '.join(parts)}{right}"
        if not parts or ("\n" not in flat and used + _width(flat) <= _WIDTH):
            return flat
        lines = "".join(f"{inner}{part},\n" for part in parts)
        return f"{left}\n{lines}{indent}{right}"

    def _keep(self, file: _CarriedFile) -> str:
        """Add a file to the result, and return its path. Two variants may use the same path."""
        path, number = file.path, 1
        while self.result.files.setdefault(f"{self.folder}/{path}", file.content) != file.content:
            number += 1
            path = f"{number}/{file.path}"
        return path


def _beside(folder: str) -> list[str]:
    return ["Path(__file__).parent", quoted(folder)]


def _assignment(name: str, literal: str) -> str:
    line = f"{name} = {literal}"
    fits_below = _width(line) > _WIDTH >= _width(_INDENT + literal)
    return f"{name} = (\n{_INDENT}{literal}\n)" if fits_below else line


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


class _Code(str):
    """Code that can be indented as a whole, because it is dedented when it is read."""


def _arguments_of(call: Any) -> Iterator[tuple[str, object, bool]]:
    """Each argument that is not the default, and whether it needs its keyword."""
    has_skipped = False
    for parameter in sorted(
        fields(call), key=lambda field: (field.kw_only is True, field.name in _WRITTEN_LAST)
    ):
        value = getattr(call, parameter.name)
        if (
            _is_implied(call, parameter.name)
            or value == parameter.default
            or (value == [] and parameter.default == ())
            or (value == {} and parameter.default_factory is dict)
        ):
            has_skipped = True
            continue
        if parameter.name == "source":
            content = call.content() if isinstance(call, AddFile) else read_script(value)
            value = _CarriedFile(_file_name(call), content)
        elif (
            parameter.name in _CODE_ARGUMENTS
            and isinstance(call, SyntaxEdit)
            and not isinstance(call, Reword)
        ):
            value = _as_code(value)
        yield (
            parameter.name,
            value,
            has_skipped or parameter.kw_only is True or parameter.name == "sha256",
        )


def _is_implied(call: object, name: str) -> bool:
    if isinstance(call, Patch | Variant) and name == "package":
        return any(edit.package for edit in call.edits)
    return isinstance(call, Patch) and name == "variants" and bool(call.edits)


def _as_code(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_as_code, value))
    if not (isinstance(value, str) and "\n" in value):
        return value
    # Dedenting empties blank lines, which matters only inside a string.
    code = dedented(value)
    tidy = textwrap.dedent(code)
    with suppress(SyntaxError):
        if tidy == code or ast.dump(parse(tidy)) == ast.dump(parse(code)):
            return _Code(tidy)
    return code


def _file_name(owner: Edit | Check) -> str:
    if isinstance(owner, Check):
        return f"checks/{owner.module}.py"
    if isinstance(owner, AddModule):
        return f"{owner.subject.replace('.', '/')}.py"
    return owner.subject


def _outermost_scope(edit: Edit) -> str:
    if isinstance(edit, SyntaxEdit) and edit.where.names:
        return f"{edit.where.module}:{edit.where.names[0]}"
    return edit.subject


def _name(stem: str, taken: set[str]) -> str:
    """Name a constant after the fewest last parts of an address that make the name unique."""
    parts = stem.split("/") if "/" in stem else re.split("[.:]", stem)
    words: list[str] = []
    for part in reversed(parts):
        words = [word for word in _words(part) if word not in words] + words
        if (name := "_".join(words)).isidentifier() and name not in taken:
            return name
    return f"PLACE_{len(taken)}"


def _words(part: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", " ", part)
    return re.findall("[A-Z0-9]+", spaced.upper())


def _line_by_line(text: str) -> list[str]:
    """Return a string literal for each line, to be written next to each other."""
    *whole, rest = text.split("\n")
    return [quoted(f"{line}\n") for line in whole] + ([quoted(rest)] if rest or not whole else [])


def _block_literal(code: str, indent: str) -> str | None:
    """Return an indented, triple-quoted literal, or None if the code would need escapes in it."""
    quote = next((quote for quote in ('"""', "'''") if quote not in code), None)
    if quote is None or not code.replace("\n", "").replace("\t", "").isprintable():
        return None
    prefix = "r" if "\\" in code else ""
    return f"{prefix}{quote}\n{textwrap.indent(code, indent)}\n{indent}{quote}"
