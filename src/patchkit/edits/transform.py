"""The edit that runs a patch's own libcst transformer."""

import ast
import copy
from dataclasses import dataclass

import libcst as cst

from patchkit.edits.base import SyntaxEdit
from patchkit.host.errors import describe_error, refusal
from patchkit.syntax.fragment import Fragment
from patchkit.syntax.mismatch import InvalidEdit, Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.source import Splice, last_line


@dataclass(frozen=True)
class Transform(SyntaxEdit):
    """Run any libcst transformer. It sees a module that holds only what the address names."""

    transformer: cst.CSTTransformer

    def validate(self) -> None:
        if not isinstance(self.transformer, cst.CSTTransformer):
            raise refusal(
                f"{self.transformer!r} is not a CSTTransformer instance",
                "pass one, as in Transform(address, MyTransformer())",
            )

    def describe(self) -> str:
        return f"run {type(self.transformer).__name__} on {self.where.label}"

    def splice(self, search: Search) -> Splice:
        source, scope = search.source, search.scope
        if isinstance(scope, ast.Module):
            first, last, indent = 1, len(source.lines), ""
        else:
            first, last = source.first_line(scope), last_line(scope)
            indent = source.indent(first)
        start, end = source.line_start(first), source.line_start(last + 1)
        splice = Fragment(source, start, end, indent or None).transform(_Guarded(self.transformer))
        if splice.text == source.text[start:end]:
            raise Mismatch(f"the transformer changed nothing in {self.where.label}", line=first)
        return splice


@dataclass
class _Guarded(cst.CSTTransformer):
    """Runs a patch's own transformer with its metadata, and reports any error that it raises."""

    transformer: cst.CSTTransformer

    def visit_Module(self, node: cst.Module) -> bool:
        return False

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        try:
            # An edit can be planned more than once, and transformers often keep state.
            transformer = copy.deepcopy(self.transformer)
            module = cst.MetadataWrapper(updated_node, unsafe_skip_copy=True).visit(transformer)
            module.code  # noqa: B018 (a malformed node fails only when it is printed)
        except RecursionError:
            raise
        except Exception as error:
            raise InvalidEdit(
                f"the transformer raised {describe_error(error)}",
                next_step="correct the transformer",
            ) from error
        return module
