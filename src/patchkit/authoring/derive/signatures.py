"""Edits for a function that gained parameters."""

from patchkit.authoring.derive.quoting import one_line
from patchkit.authoring.derive.site import Site, Unplaceable
from patchkit.edits.add_parameter import AddParameter, parameters
from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Function
from patchkit.syntax.compare import same


def parameter_edits(site: Site, old: Function, new: Function) -> list[SyntaxEdit]:
    """`site` is the function's own."""
    was, now = parameters(old.args), parameters(new.args)
    added = [name for name in now if name not in was]
    if not same([old.decorator_list, old.returns], [new.decorator_list, new.returns]):
        raise Unplaceable
    edits: list[SyntaxEdit] = []
    if [it for it in now if it in was] != [*was] or type(old) is not type(new):
        raise Unplaceable
    if not all(same([*was[it]], [*now[it]]) and _group(old, it) == _group(new, it) for it in was):
        raise Unplaceable
    for name in added:
        index = [*now].index(name)
        above = [*now][index - 1] if index else None
        group = _group(new, name)
        if group == "kwonlyargs" and (not above or _group(new, above) not in (group, "vararg")):
            above = "*" if old.args.kwonlyargs else None
        elif above and group not in ("kwonlyargs", _group(new, above)):
            above = None
        if not above:
            raise Unplaceable
        parameter, default = now[name]
        code = name
        if parameter.annotation:
            code += f": {one_line(site.new, parameter.annotation)}"
        if default:
            code += (" = " if parameter.annotation else "=") + one_line(site.new, default)
        later = [it for it in [*now][index:] if it in was and _group(new, it) == group]
        strict = group != "kwonlyargs" and not later
        ends_the_list = not (new.args.vararg or new.args.kwonlyargs)
        or_last = bool(default) and (ends_the_list or not strict)
        edits.append(
            AddParameter(
                str(site),
                code,
                after=above,
                before=later[0] if later and group != "kwonlyargs" else None,
                or_last=or_last,
                strict=strict,
                under=site.aim()["under"] or None,
            )
        )
    return edits


def _group(function: Function, name: str) -> str:
    for group in ("posonlyargs", "args", "vararg", "kwonlyargs", "kwarg"):
        value = getattr(function.args, group)
        if any(it and it.arg == name for it in (value if isinstance(value, list) else [value])):
            break
    return group
