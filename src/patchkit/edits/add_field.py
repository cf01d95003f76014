import ast
from dataclasses import dataclass

from patchkit.edits.member import AddMember
from patchkit.syntax.blocks import Side
from patchkit.syntax.walk import Run, is_docstring


@dataclass(frozen=True)
class AddField(AddMember):
    """Add a field to a dataclass, or an attribute to any class. By default, as its last."""

    noun = "field"
    example = "limit: int = 0"
    node_types = (ast.AnnAssign, ast.Assign)

    def default_place(self, body: list[ast.stmt]) -> tuple[Side, Run]:
        fields = [index for index, node in enumerate(body) if isinstance(node, self.node_types)]
        if fields:
            return "after", Run.at(body, fields[-1])
        return "after" if is_docstring(body[0]) else "before", Run.at(body, 0)
