"""Whether a recorded patch is still in the tree."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from patchkit.host.store.ledger import Ledger, Record
from patchkit.host.tree.history import History, histories
from patchkit.host.tree.tree import Tree
from patchkit.state.merge import Overlap, has_trace, is_intact, overriding, without

State = Literal["applied", "edited", "lost"]
PatchState = Literal[State, "partial", "outdated", "absent"]


class Layer(NamedTuple):
    """One patch in one file."""

    state: State
    content: bytes | None
    """The file as it is, less the later patches."""


def worst(states: Iterable[State]) -> State:
    return max(states, key=["applied", "edited", "lost"].index, default="applied")


class Health:
    """Judges one tree's files, each once for all the patches in it."""

    def __init__(self, tree: Tree, ledger: Ledger) -> None:
        self._tree = tree
        wanted = {(it.commit, path) for it in ledger.records for path in it.changes if it.commit}
        found = histories(tree, wanted) if wanted else {}
        self._histories = found or {}
        self.lacks_history = found is None
        """Whether the checkout has moved since it was patched, and git cannot say how."""
        self._judged: dict[str, tuple[Sequence[Record], bytes | None, dict[str, Layer]]] = {}

    def history(self, record: Record, path: str) -> History | None:
        return self._histories.get((record.commit or "", path))

    def layers(self, ledger: Ledger, path: str, content: bytes | None) -> dict[str, Layer]:
        """By the name of each patch that changed the file."""
        stack = ledger.stack(path)
        if path not in self._judged or self._judged[path][:2] != (stack, content):
            self._judged[path] = stack, content, dict(self._peel(stack, path, content))
        return self._judged[path][2]

    def _peel(
        self, stack: Sequence[Record], path: str, content: bytes | None
    ) -> Iterator[tuple[str, Layer]]:
        """From the last patch down, so that no patch's lines are taken for an earlier one's."""
        earlier = [it.changes[path].before for it in stack]
        is_exact = True
        for record in reversed(stack):
            change = record.changes[path]
            is_lost = self._is_lost(record, path, content, earlier)
            is_applied = is_exact and content == change.after
            state: State = "lost" if is_lost else "applied" if is_applied else "edited"
            yield record.name, Layer(state, content)
            earlier.pop()
            if earlier and not is_lost:
                try:
                    content = without(change, content)
                except Overlap:
                    content = overriding(change, content or b"", is_python=False)
                    is_exact = False

    def _is_lost(
        self, record: Record, path: str, content: bytes | None, earlier: Sequence[bytes | None]
    ) -> bool:
        """What an installer or a pull brought is upstream's, even if it is the very same change."""
        tree, change = self._tree, record.changes[path]
        is_other_release = tree.release_of(record.changes) != record.release
        if tree.release and not tree.distributions:  # no RECORD tells; older state has no release
            is_other_release = is_other_release and record.release is not None
            if is_other_release and change.before is not None:
                return True
        if self._was_pulled(record, path, content):
            return True
        if content == change.after and not is_other_release:
            return False
        if content is None or tree.is_as_shipped(path, content):
            return True
        if content == change.after:
            return False
        was_replaced = is_other_release and change.before is not None
        return was_replaced or content in earlier or not has_trace(change, content, earlier[0])

    def _was_pulled(self, record: Record, path: str, content: bytes | None) -> bool:
        """Whether whatever looks like the patch here came with a commit from elsewhere."""
        change, history = record.changes[path], self.history(record, path)
        if history is None or is_intact(change, history.whole.old):
            return False
        if any(has_trace(change, it.new) and not has_trace(change, it.old) for it in history.own):
            return False
        return content == history.whole.new or is_intact(change, history.whole.new)
