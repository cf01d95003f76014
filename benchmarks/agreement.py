"""Comparing patchkit's result with that of a clean three-way merge."""

import ast

# Known harmless differences (model-labelled).
EXPLAINED = {
    ("b144a8c4", "sglang/srt/layers/attention/dsa/dsa_indexer.py"): "restores a needed import",
    ("1b3171c5", "vllm/v1/engine/core.py"): "on the other side of an unrelated new statement",
}


def compare(ours: bytes, merged: bytes) -> str:
    trees = [ast.parse(code) for code in (ours, merged)]
    if ours == merged or ast.dump(trees[0]) == ast.dump(trees[1]):
        return "the same syntax tree"
    one, other = (ast.dump(_Unordered().visit(tree)) for tree in trees)
    return "the same but for imports, order or docstrings" if one == other else "different"


def changed_classes(old: bytes | None, new: bytes | None) -> set[str]:
    before, after = (
        {
            node.name: ast.dump(node)
            for node in ast.parse(code or b"").body
            if isinstance(node, ast.ClassDef)
        }
        for code in (old, new)
    )
    return {name for name in before if before[name] != after.get(name)}


class _Unordered(ast.NodeTransformer):
    """Normalizes docstrings and the order of members, keywords and imported names."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        if isinstance(node, ast.Module | ast.ClassDef):
            members = {
                ast.dump(member): member
                for statement in node.body
                for member in _split_import(statement)
            }
            node.body = [members[key] for key in sorted(members)]
        elif isinstance(node, ast.Call):
            node.keywords.sort(key=ast.dump)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
        return node


def _split_import(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.ImportFrom):
        return [
            ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names
        ]
    return [statement]
