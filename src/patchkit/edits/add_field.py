import ast
from dataclasses import KW_ONLY, dataclass

from patchkit.edits.members import AddMember
from patchkit.host.ast_walk import Run, bound_names, is_docstring
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import superseded
from patchkit.syntax.search import Search


@dataclass(frozen=True)
class AddField(AddMember):
    """Add a field to a dataclass, or an attribute to any class. By default, as its last.

    It goes behind the fields that upstream has put between its two neighbours, so as not to shift
    them. With `strict` those are refused, as is any field behind it where it has no `before`.
    """

    noun = "field"
    example = "limit: int = 0"
    node_types = (ast.AnnAssign, ast.Assign)

    _: KW_ONLY
    strict: bool = False

    def _place(self, search: Search) -> tuple[Side, Run]:
        side, anchor = super()._place(search)
        block = search.block
        start = anchor.stop if side == "after" else anchor.start
        named = (index for index, node in enumerate(block) if self.before in bound_names(node))
        stop = next(named, len(block))
        between = [node for node in block[start:stop] if isinstance(node, self.node_types)]
        if between and self.strict:
            raise superseded("a field at that position", between[0], between[0].lineno)
        if between and self.before and (stop < len(block) or self.or_last):
            return "after", Run.at(block, block.index(between[-1]))
        return side, anchor

    def default_place(self, body: list[ast.stmt]) -> tuple[Side, Run]:
        fields = [index for index, node in enumerate(body) if isinstance(node, self.node_types)]
        if fields:
            return "after", Run.at(body, fields[-1])
        return "after" if is_docstring(body[0]) else "before", Run.at(body, 0)
