"""Whether patchkit's result is that of a clean three-way merge."""

import ast

# Read one by one, by a model.
EXPLAINED = {
    ("1b3171c5", "vllm/v1/engine/core.py"): "on the other side of an unrelated new statement",
}


def compare(ours: bytes, merged: bytes) -> str:
    trees = [ast.parse(it) for it in (ours, merged)]
    if ours == merged or ast.dump(trees[0]) == ast.dump(trees[1]):
        return "the same syntax tree"
    one, other = (ast.dump(_Unordered().visit(it)) for it in trees)
    return "the same but for imports, order or docstrings" if one == other else "different"


def changed_classes(old: bytes | None, new: bytes | None) -> set[str]:
    before, after = (
        {
            it.name: ast.dump(it)
            for it in ast.parse(code or b"").body
            if isinstance(it, ast.ClassDef)
        }
        for code in (old, new)
    )
    return {name for name in before if before[name] != after.get(name)}


class _Unordered(ast.NodeTransformer):
    """Sorts a module's and a class's members, keywords and imported names. Statements stay."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        if isinstance(node, ast.Module | ast.ClassDef):
            members = {ast.dump(it): it for statement in node.body for it in _single(statement)}
            node.body = [members[it] for it in sorted(members)]
        elif isinstance(node, ast.Call):
            node.keywords.sort(key=ast.dump)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
        return node


def _single(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [it], statement.level) for it in statement.names]
    return [statement]
