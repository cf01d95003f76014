"""Run libcst transformers on a fragment of a file. Every edit of Python syntax is made here."""

import ast
import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import libcst as cst

from patchkit.host.ast_walk import Placed
from patchkit.linediff import hunks
from patchkit.syntax.branches import header_span, is_elif
from patchkit.syntax.mismatch import InvalidEdit, parse_piece, too_deep, unreadable
from patchkit.syntax.snippet import same
from patchkit.syntax.source import MAX_DEPTH, Source, Splice, last_line, split_lines

_LONG_STATEMENT = 20  # lines
_PLACEHOLDER = f"_hidden_{os.urandom(8).hex()}_"  # random, so that no real code has this name


class Parsed(NamedTuple):
    module: cst.Module
    code: str
    """As libcst prints it, which can differ in white space from what it read."""


@lru_cache(maxsize=4)  # a patch's first edit is tried once before it is made
def parse_cst(code: str) -> Parsed:
    """Parse valid Python with libcst. Raises `InvalidEdit` if libcst rejects or misreads it."""
    code = re.sub(r"\r\n?", "\n", code)
    if len(code) > MAX_DEPTH:
        parse_piece(code)  # on very deep code, libcst's parser would crash the process
    try:
        module = cst.parse_module(code)
        printed = module.code
    except RecursionError:
        raise too_deep() from None
    except BaseException as error:
        # A panic in libcst's Rust parser is no `Exception`, and its class cannot be imported.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise unreadable("libcst", _first_line(error)) from None
        raise
    if printed != code and not same(parse_piece(printed), parse_piece(code)):
        raise unreadable("libcst", "it would change what the code means")
    return Parsed(module, printed)


@dataclass(frozen=True)
class Fragment:
    """The text between two offsets of a file, which transformers see as a module of its own.

    libcst does not print every byte as it read it (form feeds, `except E :`, mixed line endings).
    So only the lines that a transformer changed are taken from its output.
    """

    source: Source
    start: int
    end: int
    indent: str | None = None
    """The indentation of the block that the code is in. None if the code is a whole module."""
    _: KW_ONLY
    prefix: str = ""
    suffix: str = ""
    """With `prefix`, what makes whole lines of statements out of the text."""
    opaque: Sequence[Placed] = ()
    """Nodes that the transformers do not look into.

    A name stands in for such a node if it is a long statement, or if libcst cannot read the code.
    """

    @classmethod
    def of_lines(
        cls, source: Source, first: int, last: int, indent: str, opaque: Sequence[Placed] = ()
    ) -> "Fragment":
        """Whole lines, which hold statements of one block."""
        start, end = source.line_start(first), source.line_start(last + 1)
        return cls(source, start, end, indent, opaque=opaque)

    @classmethod
    def of_statement(cls, source: Source, node: ast.stmt) -> "Fragment":
        """One statement, which may share its line with others."""
        indent = source.indent(node.lineno)
        return cls(source, source.start(node), source.end(node), indent, prefix=indent)

    @classmethod
    def of_expression(
        cls, source: Source, node: ast.expr, indent: str, opaque: Sequence[Placed]
    ) -> "Fragment":
        """An expression, inside an extra pair of parentheses that the transformer must keep."""
        start, end = source.start(node), source.end(node)
        return cls(source, start, end, indent, prefix=f"{indent}(", suffix=")", opaque=opaque)

    @classmethod
    def of_header(cls, source: Source, node: ast.stmt, *, decorators: bool = False) -> "Fragment":
        """A compound statement with `pass` for its body. An `elif` gets an `if` above it."""
        start, end = header_span(source, node, decorators=decorators)
        indent = source.indent(node.lineno)
        prefix = f"{indent}if 0: pass\n{indent}" if is_elif(source, node) else indent
        suffix = f"\n{indent}{source.indent_unit}pass"
        opaque = [child for child in _own_expressions(node) if source.start(child) >= start]
        return cls(source, start, end, indent, prefix=prefix, suffix=suffix, opaque=opaque)

    def transform(self, *transformers: cst.CSTTransformer) -> Splice:
        """Replace the fragment with what the transformers make of it, one after the other."""
        hidden, old, new = self._run(transformers)
        lines = split_lines(self._text(hidden))
        old_lines, new_lines = split_lines(old), split_lines(new)
        if len(old_lines) != len(lines):
            raise self._cannot_keep_layout()
        newline = self.source.newline(self.source.line_of(self.start))
        for hunk in reversed(hunks(old_lines, new_lines)):
            changed = [new_lines[index].replace("\n", newline) for index in hunk.new]
            lines[hunk.old.start : hunk.old.stop] = changed
        text = re.sub(
            rf"{_PLACEHOLDER}(\d+)_",
            lambda match: self.source.text[slice(*self._span(hidden[int(match[1])]))],
            "".join(lines),
        )
        return Splice(self.start, self.end, text)

    def extend(self, side: Literal["before", "after"], transformer: cst.CSTTransformer) -> Splice:
        """Like `transform`, for a transformer that only adds code on one side of the fragment."""
        _, old, new = self._run([transformer])
        if side == "before":
            offset, added = self.start, new.removesuffix(old)
        else:
            offset, added = self.end, new.removeprefix(old)
        if len(old) + len(added) != len(new):
            raise self._cannot_keep_layout()
        line = self.source.line_of(self.start if side == "before" else max(self.end - 1, 0))
        return Splice(offset, offset, added.replace("\n", self.source.newline(line)))

    def _run(self, transformers: Sequence[cst.CSTTransformer]) -> tuple[Sequence[Placed], str, str]:
        """The nodes that were hidden, and the code as libcst prints it before and after."""
        hidden: Sequence[Placed] = [node for node in self.opaque if _is_long_statement(node)]
        try:
            parsed = parse_cst(self._framed(hidden))
        except InvalidEdit:
            hidden = self.opaque
            parsed = parse_cst(self._framed(hidden))
        module = parsed.module
        try:
            for transformer in transformers:
                module = self._visit(module, transformer)
            new = module.code
        except cst.CSTValidationError as error:
            raise InvalidEdit(f"libcst cannot make this edit: {_first_line(error)}") from error
        return hidden, self._unframed(parsed.code), self._unframed(new)

    def _visit(self, framed: cst.Module, transformer: cst.CSTTransformer) -> cst.Module:
        """Run a transformer on what lies between the frame's two `pass` statements."""
        if self.indent is None:
            return framed.visit(transformer)
        block: cst.Module | cst.IndentedBlock = framed
        if self.indent:
            header = cst.ensure_type(framed.body[0], cst.If)
            block = cst.ensure_type(header.body, cst.IndentedBlock)
        first, *body, last = block.body
        footer = cst.ensure_type(last, cst.SimpleStatementLine).leading_lines
        result = framed.with_changes(body=body, footer=footer).visit(transformer)
        body = [first, *result.body, last.with_changes(leading_lines=result.footer)]
        if self.indent:
            body = [header.with_changes(body=block.with_changes(body=body))]
        return framed.with_changes(body=body)

    def _frame(self) -> tuple[str, str]:
        """The code above and below the fragment that makes a module of it.

        The `pass` on each side keeps libcst from giving the fragment's comments to the module.
        """
        if self.indent is None:
            return "", ""
        statement = f"{self.indent}pass\n"
        return (f"if 1:\n{statement}" if self.indent else statement) + self.prefix, statement

    def _framed(self, hidden: Sequence[Placed]) -> str:
        above, below = self._frame()
        return above + self._text(hidden) + self.suffix + self._missing_newline() + below

    def _unframed(self, code: str) -> str:
        above, below = self._frame()
        if not code.startswith(above):
            raise self._cannot_keep_layout()
        code = code.removeprefix(above).removesuffix(below).removesuffix(self._missing_newline())
        if not code.endswith(self.suffix):
            raise self._cannot_keep_layout()
        return code.removesuffix(self.suffix)

    def _missing_newline(self) -> str:
        text = self.suffix or self.source.text[self.start : self.end]
        return "\n" if text and text[-1] not in "\r\n" else ""

    def _text(self, hidden: Sequence[Placed]) -> str:
        """The fragment's text, with a placeholder for each hidden node."""
        placeholders = [
            Splice(*self._span(node), f"{_PLACEHOLDER}{index}_")
            for index, node in enumerate(hidden)
        ]
        return self.source.excerpt(self.start, self.end, placeholders)

    def _span(self, node: Placed) -> tuple[int, int]:
        """Where a node lies, less any decorators that are outside the fragment."""
        return max(self.source.start(node), self.start), self.source.end(node)

    def _cannot_keep_layout(self) -> InvalidEdit:
        return InvalidEdit(
            "libcst cannot make this edit without changing the code around it",
            line=self.source.line_of(self.start),
            next_step="use ReplaceText for this change",
        )


def _is_long_statement(node: Placed) -> bool:
    return isinstance(node, ast.stmt) and last_line(node) - node.lineno >= _LONG_STATEMENT


def _own_expressions(node: ast.AST) -> list[ast.expr]:
    """The outermost expressions of a statement, less those in its blocks."""
    found = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            found.append(child)
        elif not isinstance(child, ast.stmt):
            found += _own_expressions(child)
    return found


def _first_line(error: BaseException) -> str:
    return str(getattr(error, "message", error)).partition("\n")[0]
