"""codemod.py STYLE RECIPE...: the baseline for the benchmarks, whole-file libcst codemods.

`usual` uses `libcst.codemod`, as LibCST's tutorial does. `bare` only parses, visits and writes each
file, which is the fastest whole-file approach. A recipe (recipe.py) says which statements to
change, so neither has to search. Neither verifies, backs up or reverts.
"""

import json
import sys
from itertools import count
from pathlib import Path
from typing import TypeVar

import libcst as cst

Scope = TypeVar("Scope", cst.Module, cst.ClassDef, cst.FunctionDef)
Changes = dict[str, list[tuple[int, int, str]]]
"""For each scope's number: (start, stop, new code) replacements, last one first."""


class Codemod(cst.CSTTransformer):
    def __init__(self, changes: Changes) -> None:
        self.changes, self.numbers, self.open_scopes = changes, count(), list[int]()

    def enter(self, node: cst.CSTNode) -> None:
        self.open_scopes.append(next(self.numbers))

    def leave(self, original_node: Scope, updated_node: Scope) -> Scope:
        changes = self.changes.get(str(self.open_scopes.pop()))
        if not changes:
            return updated_node
        block = updated_node if isinstance(updated_node, cst.Module) else updated_node.body
        body = list(block.body)
        for start, stop, code in changes:
            body[start:stop] = cst.parse_module(code).body
        if isinstance(updated_node, cst.Module):
            return updated_node.with_changes(body=body)
        return updated_node.with_changes(body=block.with_changes(body=body))

    visit_Module = visit_ClassDef = visit_FunctionDef = enter
    leave_Module = leave_ClassDef = leave_FunctionDef = leave


def bare(module: cst.Module, transformer: Codemod) -> cst.Module:
    return module.visit(transformer)


def usual(module: cst.Module, transformer: Codemod) -> cst.Module:
    from libcst.codemod import CodemodCommand, CodemodContext

    class Command(CodemodCommand):
        def transform_module_impl(self, tree: cst.Module) -> cst.Module:
            return tree.visit(transformer)

    return Command(CodemodContext()).transform_module(module)


def main(style: str, *recipes: str) -> None:
    transform = {"bare": bare, "usual": usual}[style]
    for name in recipes:
        recipe = json.loads(Path(name).read_bytes())
        for file, changes in recipe["change"].items():
            module = cst.parse_module(Path(file).read_bytes())
            Path(file).write_bytes(transform(module, Codemod(changes)).bytes)
        for file, text in recipe["add"].items():
            Path(file).write_bytes(text.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
