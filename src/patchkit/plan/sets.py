"""The order of several patches."""

from collections.abc import Sequence

from patchkit.host.errors import refusal
from patchkit.patch.model import Patch


def in_order(patches: Sequence[Patch], among: Sequence[Patch] = ()) -> list[Patch]:
    """As given, but each after those that it requires. Such ones are also taken from `among`."""
    known = {patch.name: patch for patch in (*among, *patches)}
    ordered: dict[str, Patch] = {}

    def visit(name: str, waiting: tuple[str, ...]) -> None:
        if name in waiting:
            circle = " requires ".join([*waiting[waiting.index(name) :], name])
            raise refusal(f"patches require each other: {circle}", "drop one of these requirements")
        if name in known and name not in ordered:
            for required in known[name].requires:
                visit(required, (*waiting, name))
            ordered[name] = known[name]

    for patch in patches:
        visit(patch.name, ())
    return list(ordered.values())
