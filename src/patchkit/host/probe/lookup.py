"""Looking up modules, definitions and flags in a tree, all in one round trip."""

import ast
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import chain, islice

from patchkit.host.ast_walk import Function
from patchkit.host.dispatch import TargetSpec, on_host
from patchkit.host.probe.answer import Answer
from patchkit.host.probe.evaluate import Values, declared, default_of
from patchkit.host.probe.flags import find_flag, server_flags
from patchkit.host.probe.names import Binding, Modules, Names, Unparsable, Unreadable
from patchkit.host.tree.find import Unpack, any_tree
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.layout import FRAMEWORKS
from patchkit.host.tree.tree import Tree, definitions, module_name

_MAX_SUGGESTIONS = 5


def is_flag(name: str) -> bool:
    return name.startswith("-")


@on_host
def ask(where: TargetSpec, asked: Sequence[str], unpack: Unpack) -> tuple[Tree, list[Answer]]:
    """Find the tree, and look up each name in it."""
    packages = [query.replace(":", ".").partition(".")[0] for query in asked if not is_flag(query)]
    has_flags = len(packages) < len(asked)
    frameworks = [package for package in packages if package in FRAMEWORKS]
    tree = any_tree(where, unpack, frameworks if frameworks or has_flags else packages)
    modules = Modules(tree, where)
    if where.target and where.python:
        _ = modules.interpreter  # raises if --python imports another copy
    names = Names(modules)
    flags = server_flags(names) if has_flags else {}
    return tree, [
        find_flag(query, flags, tree.package) if is_flag(query) else _find_definition(query, names)
        for query in asked
    ]


def _find_definition(name: str, names: Names) -> Answer:
    """Look up `package.module` or `package.module:Class.member`, with a colon or only dots."""
    try:
        return _find_in_source(name, names)
    except Unparsable as error:
        if names.modules.interpreter is None:
            raise
        parts = name.replace(":", ".").split(".")
        depth = sum(bool(names.module(".".join(parts[: index + 1]))) for index in range(len(parts)))
        reason = error.problems[0].cause
        return _find_by_import(name, ".".join(parts[:depth]), parts[depth:], reason, names)


def _find_in_source(name: str, names: Names) -> Answer:
    module, colon, inside = name.partition(":")
    parts = [*module.split("."), *filter(None, inside.split("."))]
    found, depth = None, 0  # the first `depth` parts name a module
    for index, part in enumerate(parts):
        owner = found
        may_be_module = index == depth and depth <= module.count(".")
        found = names.module(".".join(parts[: index + 1])) if may_be_module else None
        if found:
            depth += 1
        try:
            if owner and not found and not (colon and may_be_module):
                found = names.member(owner, part)
        except Unreadable as reason:
            return _find_by_import(name, ".".join(parts[:depth]), parts[depth:], str(reason), names)
        if found is None:
            return _missing(name, owner, parts[index:], names)
    assert found is not None
    return _describe(name, found, names)


def _describe(name: str, found: Binding, names: Names) -> Answer:
    statement, (annotation, options) = found.statement, declared(found)
    kind, type_, default = "variable", ast.unparse(annotation) if annotation else None, None
    help = found.doc
    if statement is None:
        kind = "package" if found.module.folder else "module"
        kind = f"compiled {kind}" if found.module.is_compiled else kind
    elif isinstance(statement, ast.ClassDef):
        kind = "class"
    elif isinstance(statement, Function):
        kind = "method" if found.in_class else "function"
        if any(
            ast.unparse(decorator).endswith("property") for decorator in statement.decorator_list
        ):
            kind = "property"
        returns = f" -> {ast.unparse(statement.returns)}" if statement.returns else ""
        type_ = f"({ast.unparse(statement.args)}){returns}"
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        kind = "import"
    else:
        kind, default = "field" if found.in_class else kind, default_of(found, names)
        if options and "help" in options:
            help = str(Values(names, found.module, {}).of(options["help"]))
    return Answer(name, "found", kind, found.address, found.place, type_, default, help)


def _missing(name: str, owner: Binding | None, rest: list[str], names: Names) -> Answer:
    """Build the answer for a missing name, with suggestions. `owner` has no `rest[0]`."""
    tree, close = names.modules.tree, []
    if owner:
        modules = () if owner.names else owner.module.submodules()
        known = {child: f"{owner.address}.{child}" for child in modules}
        separator = "." if owner.names else ":"
        known |= {child: f"{owner.address}{separator}{child}" for child in names.members(owner)}
        alike = get_close_matches(rest[0], known, _MAX_SUGGESTIONS, cutoff=0.7)
        containing = [child for child in sorted(known) if rest[0] in child]
        close = [known[child] for child in [*alike, *containing]]
    is_ours = owner is None or (not owner.names and owner.address.split(".")[0] == tree.package)
    moved = _same_name_elsewhere(tree, rest) if is_ours else ()
    near = list(islice(dict.fromkeys(chain(moved, close)), _MAX_SUGGESTIONS))
    if owner:
        return Answer(name, "missing", remark=f"{owner.address} has no {rest[0]}", near=near)
    if names.modules.is_known(rest[0]):
        return Answer(name, "missing", remark=f"there is no package {rest[0]}", near=near)
    remark = f"{rest[0]} is not in this tree; to look in other packages, pass --python"
    return Answer(name, "unknown", remark=remark, near=near)


def _same_name_elsewhere(tree: Tree, wanted: list[str]) -> Iterator[str]:
    """Yield modules and top-level definitions named like the last part, or else the first."""
    defined = {
        module_name(path): names
        for path, names in sorted(definitions(tree).items(), key=lambda item: item[0].split("/"))
    }
    for name in dict.fromkeys([wanted[-1], wanted[0]]):
        if same := [module for module in defined if module.endswith(f".{name}")]:
            yield from same
            return
        yield from (f"{module}:{name}" for module, names in defined.items() if name in names)


def _find_by_import(name: str, module: str, path: list[str], reason: str, names: Names) -> Answer:
    """Look up a name by importing its module. This is slow, so it is the last resort."""
    if (interpreter := names.modules.interpreter) is None:
        return Answer(name, "unknown", remark=f"{reason}; to import it, pass --python")
    check = f"import functools, sys; functools.reduce(getattr, {path!r}, sys.modules[{module!r}])"
    checker = ImportChecker(names.modules.tree, interpreter.executable)
    not_imported, failure = checker.imports({}, [module], [(module, check.encode())])
    if failure is None:
        return Answer(name, "found", remark=f"{reason}, so it was imported")
    if not_imported or not failure.error.startswith("AttributeError"):
        return Answer(name, "unknown", remark=f"{reason}, and its import fails: {failure.error}")
    return Answer(name, "missing", remark=failure.error)
