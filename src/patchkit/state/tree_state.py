"""A tree's files and ledger in memory, and whether each patch is still in the files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from patchkit.host.store.ledger import Ledger, Record
from patchkit.host.tree.history import History, head, histories
from patchkit.host.tree.tree import Tree
from patchkit.state.merge import Overlap, has_trace, is_intact, overriding, undo_change
from patchkit.workspace import Workspace

State = Literal["applied", "edited", "lost"]
PatchState = Literal[State, "partial", "shadowed", "outdated", "absent"]


class Layer(NamedTuple):
    """The state of one patch in one file."""

    state: State
    content: bytes | None
    """The current file without the later patches."""


def worst(states: Iterable[State]) -> State:
    return max(states, key=["applied", "edited", "lost"].index, default="applied")


class TreeState:
    """A tree's files and ledger in memory. Planning changes both, and cannot write them."""

    def __init__(self, tree: Tree, ledger: Ledger, live: Mapping[str, bytes | None]) -> None:
        self.tree, self.ledger, self.workspace = tree, ledger, Workspace(tree, live)
        self.health = Health(tree, ledger, self.workspace.mode)
        self.first_ledger = ledger
        """The ledger before anything was planned."""
        self.notes: list[str] = []
        self.added_paths: set[str] = set()
        """The files that this command's patches add."""
        self._head = head(tree) if tree.kind == "checkout" else None

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that discards whatever is planned from now on."""
        workspace, ledger = self.workspace.branch(), self.ledger
        notes, added_paths = list(self.notes), set(self.added_paths)

        def restore() -> None:
            self.workspace.adopt(workspace)
            self.ledger, self.notes, self.added_paths = ledger, notes, added_paths

        return restore

    def layer(self, record: Record, path: str) -> Layer:
        return self.health.layers(self.ledger, path, self.workspace[path])[record.name]

    def states(self, record: Record) -> dict[str, State]:
        return {path: self.layer(record, path).state for path in record.changes}

    def state(self, record: Record) -> PatchState:
        state = worst(self.states(record).values())
        return "partial" if record.partial and state != "lost" else state

    def amend(self, record: Record) -> None:
        """Update an applied patch's `requires` and `conflicts` from its newer version."""
        records = tuple(
            replace(other, requires=record.requires, conflicts=record.conflicts)
            if other.name == record.name
            else other
            for other in self.ledger.records
        )
        self.ledger = replace(self.ledger, records=records)

    def add(self, record: Record, *, own: bool = True) -> None:
        """Record a planned patch. `own` means that it is not from the catalogue."""
        changes = {}
        for path, change in record.changes.items():
            mode = change.mode or (self.mode(path) if change.after is None else None)
            changes[path] = replace(change, mode=mode, shipped_hash=self.tree.shipped_hash(path))
        release = self.tree.release_of(changes)
        record = replace(record, changes=changes, release=release, commit=self._head, own=own)
        self.added_paths |= {path for path, change in changes.items() if change.before is None}
        self.ledger = replace(self.ledger, records=(*self.ledger.records, record))

    def mode(self, path: str) -> int | None:
        """The mode of the file that a planned one comes from, if any."""
        return self.workspace.mode(path)


class Health:
    """Tells whether each patch is applied, edited or lost. Results are cached for each file."""

    def __init__(self, tree: Tree, ledger: Ledger, mode_of: Callable[[str], int | None]) -> None:
        self._tree, self._mode_of = tree, mode_of
        wanted = {
            (record.commit, path)
            for record in ledger.records
            for path in record.changes
            if record.commit
        }
        found = histories(tree, wanted) if wanted else {}
        self._histories = found or {}
        self.lacks_history = found is None
        """Whether the checkout has moved since it was patched, and git cannot say how."""
        self._cache: dict[str, tuple[Sequence[Record], bytes | None, dict[str, Layer]]] = {}

    def history(self, record: Record, path: str) -> History | None:
        return self._histories.get((record.commit or "", path))

    def layers(self, ledger: Ledger, path: str, content: bytes | None) -> dict[str, Layer]:
        """The layer of each patch that changed the file, by the patch's name."""
        stack = ledger.records_changing(path)
        if path not in self._cache or self._cache[path][:2] != (stack, content):
            self._cache[path] = stack, content, dict(self._layers(stack, path, content))
        return self._cache[path][2]

    def _layers(
        self, stack: Sequence[Record], path: str, content: bytes | None
    ) -> Iterator[tuple[str, Layer]]:
        """Go from the last patch to the first, so that none's lines count as an earlier one's."""
        earlier = [record.changes[path].before for record in stack]
        is_exact, mode = True, None
        for record in reversed(stack):
            change = record.changes[path]
            if change.before == change.after:  # only the mode was changed
                is_lost = self._is_mode_lost(record, path, mode or self._mode_of(path))
            else:
                is_lost = self._is_lost(record, path, content, earlier)
            if not is_lost:
                mode = change.mode or mode
            is_applied = is_exact and content == change.after
            state: State = "lost" if is_lost else "applied" if is_applied else "edited"
            yield record.name, Layer(state, content)
            earlier.pop()
            if earlier and not is_lost:
                try:
                    content = undo_change(change, content)
                except Overlap:
                    content = overriding(change, content or b"", is_python=False)
                    is_exact = False

    def _is_mode_lost(self, record: Record, path: str, mode: int | None) -> bool:
        if mode is None or self._tree.release_of(record.changes) != record.release:
            return True
        return mode & 0o100 == (record.changes[path].mode or 0) & 0o100

    def _is_lost(
        self, record: Record, path: str, content: bytes | None, earlier: Sequence[bytes | None]
    ) -> bool:
        """A file from an installer or a pull is upstream's, even if it has the same change."""
        tree, change = self._tree, record.changes[path]
        is_other_release = tree.release_of(record.changes) != record.release
        if tree.release and not tree.distributions:  # no RECORD; older state has no release
            is_other_release = is_other_release and record.release is not None
            if is_other_release and change.before is not None:
                return True
        if change.shipped_hash not in (None, tree.shipped_hash(path)):
            is_other_release = True  # another build of the same version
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
        """Whether the lines that look like the patch came with a commit made elsewhere."""
        change, history = record.changes[path], self.history(record, path)
        if history is None or is_intact(change, history.whole.old):
            return False
        for commit in history.own:
            if has_trace(change, commit.new) and not has_trace(change, commit.old):
                return False
        return content == history.whole.new or is_intact(change, history.whole.new)
