import ast
import copy
from dataclasses import dataclass

import libcst as cst

from patchkit.edits.base import SyntaxEdit
from patchkit.host.errors import described, refusal
from patchkit.syntax.fragment import rewrite, rewrite_block
from patchkit.syntax.mismatch import Mismatch, Unworkable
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
            first, last = 1, len(source.lines)
        else:
            first, last = source.first_line(scope), last_line(scope)
        start, end = source.line_start(first), source.line_start(last + 1)
        old, newline = source.text[start:end], source.newline(first)
        if isinstance(scope, ast.Module) or not source.indent(first):
            new = rewrite(old, newline, self._visit)
        else:
            new = rewrite_block(old, newline, self._visit_block)
        if new == old:
            raise Mismatch(f"the transformer changed nothing in {self.where.label}", line=first)
        return Splice(start, end, new)

    def _visit_block(self, block: cst.IndentedBlock) -> cst.IndentedBlock:
        module = cst.Module(body=block.body)  # type: ignore[arg-type]
        return block.with_changes(body=self._visit(module).body)

    def _visit(self, module: cst.Module) -> cst.Module:
        try:
            # An edit can be planned more than once, and transformers often keep state.
            transformer = copy.deepcopy(self.transformer)
            return cst.MetadataWrapper(module, unsafe_skip_copy=True).visit(transformer)
        except RecursionError:
            raise
        except Exception as error:
            raise Unworkable(
                f"the transformer raised {described(error)}",
                next_step="correct the transformer",
            ) from error
