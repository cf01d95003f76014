import ast
from dataclasses import dataclass

from patchkit.edits.members import AddMember
from patchkit.host.ast_walk import Run
from patchkit.syntax.blocks import Side


@dataclass(frozen=True)
class AddDefinition(AddMember):
    """Add functions, classes or constants to a module. By default, as its last."""

    home = ast.Module
    noun = "definition"
    example = "def name(): pass"
    node_types = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)

    def default_place(self, body: list[ast.stmt]) -> tuple[Side, Run]:
        last = body[-1]
        runs_the_module = isinstance(last, ast.If) and "__main__" in ast.unparse(last.test)
        return "before" if runs_the_module else "after", Run.at(body, len(body) - 1)
