"""A patch's claim that the classes which it changes are the ones that run."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from patchkit.host.errors import refusal
from patchkit.syntax.address import Address


@dataclass(frozen=True)
class InUse:
    """Upstream must be able to choose each class in `hooks`, and none that lacks their changes.

    A hook is a class, or a method that a subclass must not replace. The choice is what the first of
    `chosen_in` that exists returns, or assigns to `into`. `given` settles conditions on the way.
    """

    hooks: Sequence[str]
    _: KW_ONLY
    chosen_in: Sequence[str]
    into: str = ""
    given: Mapping[str, bool] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for addresses in (self.hooks, self.chosen_in):
            is_list = isinstance(addresses, list | tuple) and addresses
            if not (is_list and all(Address.parse(it).names for it in addresses)):
                raise refusal(
                    "InUse needs a list of hooks, and a list of places that choose among them",
                    'write InUse(["pkg.worker:Worker.run"], chosen_in=["pkg.main:make_worker"])',
                )

    @property
    def modules(self) -> list[str]:
        return [Address.parse(it).module for it in (*self.hooks, *self.chosen_in)]
