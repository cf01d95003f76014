"""vLLM's eras mix the same few hooks, so a variant is put together from parts."""

from collections.abc import Sequence

from patchkit import Edit


class Part:
    """Edits that belong together, with the upstream names that their code uses."""

    def __init__(self, *edits: Edit, relies_on: Sequence[str] = ()) -> None:
        self.edits, self.relies_on = edits, relies_on
