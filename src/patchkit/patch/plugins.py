"""Patches that other installed packages add to the catalogue, by an entry point."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from patchkit.host.errors import described, refusal

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from patchkit.patch.model import Patch

GROUP = "patchkit.patches"


@dataclass(frozen=True)
class Plugin:
    """A name, and the entry points that claim it."""

    name: str
    entries: "tuple[EntryPoint, ...]"

    @property
    def providers(self) -> str:
        return " and ".join(sorted(it.dist.name if it.dist else it.value for it in self.entries))

    def load(self) -> "Patch":
        from patchkit.patch.model import Patch  # late: names alone need no edits

        entry, *others = self.entries
        if others:
            raise refusal(
                f"{self.providers} each add a patch named {self.name}",
                "uninstall one of them, or name the patch by its path",
            )
        where = f"the entry point {self.name} = {entry.value} of {self.providers}"
        next_step = f"correct {self.providers}, or uninstall it"
        try:
            patch = entry.load()
        except (Exception, SystemExit) as error:
            reason = described(error).partition("\n")[0]
            raise refusal(f"{where} does not load: {reason}", next_step) from error
        if not isinstance(patch, Patch):
            raise refusal(f"{where} is not a Patch", f"write it as module:PATCH; {next_step}")
        if patch.name != self.name:
            raise refusal(f"{where} gives a patch named {patch.name}", next_step)
        return patch


def plugins() -> dict[str, Plugin]:
    from importlib.metadata import entry_points  # late: it reads every installed package's data

    claims = defaultdict(list)
    for entry in entry_points(group=GROUP):
        claims[entry.name].append(entry)
    return {name: Plugin(name, tuple(claims[name])) for name in sorted(claims)}
