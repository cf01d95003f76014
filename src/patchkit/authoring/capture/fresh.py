"""Capturing into a new patch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from patchkit.authoring.capture.baseline import Baseline
from patchkit.authoring.capture.draft import Drafted
from patchkit.authoring.render import patch_text
from patchkit.authoring.write import (
    default_name,
    files_folder,
    patch_file,
    require_free,
    write_patch,
)
from patchkit.host import files
from patchkit.host.errors import refusal
from patchkit.patch.model import Patch


@dataclass(frozen=True)
class Prepared:
    """A patch that is ready to be written."""

    patch: Patch
    notes: Sequence[str]
    write: Callable[[], list[Path]]


class Fresh:
    packages: Sequence[str] = ()

    def __init__(self, out: Path, name: str | None) -> None:
        self._out, self.file = out, patch_file(out)
        self.name = default_name(out) if name is None else name
        if not self.file.is_file():
            require_free(out)

    def prepare(self, draft: Drafted, baseline: Baseline) -> Prepared:
        first, *others = (change.path for change in draft.changes)
        summary = f"Hand edits of {first}" + (f" and {len(others)} more" if others else "")
        patch = replace(draft.patch, summary=summary, variants=(), requires=draft.requires)
        notes = [f"the edits stand on {it}, so the patch requires it" for it in draft.requires]
        if baseline.own:
            notes.append(f"{self.name} is applied here, so its changes are in the patch too")
        write = self._written if self.file.is_file() else partial(write_patch, out=self._out)
        return Prepared(patch, notes, partial(write, patch))

    def _written(self, patch: Patch) -> list[Path]:
        """The very same patch may be there, from a run that did not manage the edits."""
        rendered = patch_text(patch, files_folder(self.file))
        contents = {self.file.name: rendered.text.encode(), **rendered.files}
        if any(files.read(self.file.parent / name) != it for name, it in contents.items()):
            raise refusal(
                f"{self.file} already exists",
                "move it away or choose another --out; to port it to this tree, add --variant NAME",
            )
        return [self.file.parent / name for name in contents]
