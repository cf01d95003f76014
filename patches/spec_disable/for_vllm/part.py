"""vLLM's eras mix the same few hooks, so a variant is put together from parts."""

from collections.abc import Sequence

from patchkit import Edit, InUse


class Part:
    """Edits that belong together, with the upstream names that their code uses."""

    def __init__(
        self, *edits: Edit, relies_on: Sequence[str] = (), in_use: Sequence[InUse] = ()
    ) -> None:
        self.edits, self.relies_on, self.in_use = edits, relies_on, in_use
