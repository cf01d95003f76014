"""Patches as Python source: each dataclass as the call that makes it, less its defaults.

A call goes on one line if it fits, and else gets a line for each argument and a trailing comma,
which ruff and black leave as it is.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass

from patchkit.authoring.arguments import CarriedFile, Code, arguments
from patchkit.authoring.constants import Constants
from patchkit.authoring.literals import block, line_by_line, quoted
from patchkit.edits.base import Edit
from patchkit.host.errors import refusal
from patchkit.patch.model import Patch, Variant

_WIDTH = 88
_STEP = "    "


@dataclass
class Rendered:
    """Source, the names that it needs from patchkit, and the files that must lie beside it.

    With any files, it needs `pathlib.Path` too.
    """

    text: str = ""
    names: set[str] = field(default_factory=set)
    files: dict[str, bytes] = field(default_factory=dict)


def patch_text(patch: Patch, files_folder: str) -> Rendered:
    """A whole patch file."""
    constants = Constants([edit for variant in patch.variants for edit in variant.edits])
    renderer = _Renderer(constants, files_folder, ["FILES"])
    definition = f"PATCH = {renderer.code(patch, '', len('PATCH = '))}"
    result = renderer.result
    assignments = [_assignment(name, quoted(stem)) for stem, name in constants.names.items()]
    if result.files:
        assignments.insert(0, f"FILES = {' / '.join(_beside(files_folder))}")
    parts = ["from pathlib import Path" * bool(result.files), import_text("patchkit", result.names)]
    result.text = "\n\n".join(filter(None, [*parts, "\n".join(assignments), definition])) + "\n"
    return result


def variant_text(variant: Variant, files_folder: str, depth: int = 0) -> Rendered:
    """An expression that can go into any patch file, on a line that is indented `depth` times."""
    renderer = _Renderer(Constants(), files_folder, _beside(files_folder))
    renderer.result.text = renderer.code(variant, _STEP * depth, _WIDTH)
    return renderer.result


@dataclass
class _Source:
    """Ready-made code."""

    text: str


@dataclass
class _Renderer:
    constants: Constants
    folder: str
    folder_code: Sequence[str]
    result: Rendered = field(default_factory=Rendered)

    def code(self, value: object, indent: str, used: int) -> str:
        """`used` is how much of the line is taken by what stands around the value."""
        if isinstance(value, _Source):
            return value.text
        if isinstance(value, CarriedFile):
            operands = [*self.folder_code, quoted(self._keep(value))]
            fits = used + _width(" / ".join(operands)) <= _WIDTH
            return (" / " if fits else f"\n{indent}/ ").join(operands)
        if isinstance(value, str):
            if "\n" in value and isinstance(value, Code) and (text := block(value, indent)):
                return text
            fits = used + _width(quoted(value)) <= _WIDTH
            return quoted(value) if fits else f"\n{indent}".join(line_by_line(value))
        if isinstance(value, list | tuple):
            has_calls = any(map(is_dataclass, value))
            items = [("", it) for it in value]
            return self._bracketed("[", items, "]", indent, _WIDTH if has_calls else used)
        if isinstance(value, Mapping):
            entries = [(f"{quoted(key)}: ", it) for key, it in value.items()]
            return self._bracketed("{", entries, "}", indent, used)
        if is_dataclass(value):
            self.result.names.add(name := type(value).__name__)
            items = [(f"{key}=" * is_named, it) for key, it, is_named in arguments(value)]
            if isinstance(value, Edit):
                items[0] = ("", _Source(self.constants.address(value)))
            return self._bracketed(f"{name}(", items, ")", indent, used)
        if value is None or isinstance(value, int | float):
            return repr(value)
        raise refusal(f"{value!r} cannot be written as source", "write that edit by hand")

    def _bracketed(
        self, left: str, items: Sequence[tuple[str, object]], right: str, indent: str, used: int
    ) -> str:
        inner = indent + _STEP
        parts = [key + self.code(it, inner, len(f"{inner}{key},")) for key, it in items]
        flat = f"{left}{', '.join(parts)}{right}"
        if not parts or ("\n" not in flat and used + _width(flat) <= _WIDTH):
            return flat
        lines = "".join(f"{inner}{part},\n" for part in parts)
        return f"{left}\n{lines}{indent}{right}"

    def _keep(self, file: CarriedFile) -> str:
        """Variants may add one path with different contents."""
        path, number = file.path, 1
        while self.result.files.setdefault(f"{self.folder}/{path}", file.content) != file.content:
            number += 1
            path = f"{number}/{file.path}"
        return path


def _beside(folder: str) -> list[str]:
    return ["Path(__file__).parent", quoted(folder)]


def _assignment(name: str, literal: str) -> str:
    line = f"{name} = {literal}"
    fits_below = _width(line) > _WIDTH >= _width(_STEP + literal)
    return f"{name} = (\n{_STEP}{literal}\n)" if fits_below else line


def import_text(module: str, names: set[str]) -> str:
    line = f"from {module} import {', '.join(sorted(names, key=str.lower))}"
    if len(line) <= _WIDTH:
        return line
    lines = (f"{_STEP}{name},\n" for name in sorted(names, key=str.lower))
    return f"from {module} import (\n{''.join(lines)})"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(it) in "WF") for it in text)
