import ast
from dataclasses import dataclass

from patchkit.edits.members import AddMember
from patchkit.host.ast_walk import Run
from patchkit.syntax.blocks import Side


@dataclass(frozen=True)
class AddMethod(AddMember):
    """Add a method to a class. By default, at its end."""

    noun = "method"
    example = "def name(self): pass"
    node_types = (ast.FunctionDef, ast.AsyncFunctionDef)

    def default_place(self, body: list[ast.stmt]) -> tuple[Side, Run]:
        return "after", Run.at(body, len(body) - 1)
