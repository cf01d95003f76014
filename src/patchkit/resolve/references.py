"""What a command's patch arguments refer to: names, files, folders, URLs and manifests."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from patchkit.host.dispatch import Location
from patchkit.host.errors import refusal
from patchkit.host.progress import Note, Progress, ignore, silent
from patchkit.patch.discovery import is_diff, is_url, patch_sources
from patchkit.patch.load import Source
from patchkit.patch.manifest import Commits, Entry, is_manifest, read_manifest
from patchkit.patch.model import Patch


class DiffOptions(NamedTuple):
    """How to read a diff: its `--base`, `--recount` and `--exclude`."""

    base: Location = None
    recount: bool = False
    exclude: tuple[str, ...] = ()

    def added_to(self, general: "DiffOptions") -> "DiffOptions":
        """Combine one diff's own options with those that were given for all."""
        return DiffOptions(
            self.base or general.base,
            self.recount or general.recount,
            (*self.exclude, *general.exclude),
        )


class DiffWithOptions(NamedTuple):
    file: Path
    options: DiffOptions


PatchReference = Patch | DiffWithOptions | str | os.PathLike[str]


def expand_manifests(
    references: Sequence[PatchReference], progress: Progress = silent
) -> list[PatchReference]:
    """Replace each manifest with the patches that it declares."""
    expanded: list[PatchReference] = []
    for reference in references:
        if isinstance(reference, str | os.PathLike) and is_manifest(reference):
            expanded += declared_in(Path(reference).expanduser(), progress)
        else:
            expanded.append(reference)
    return expanded


def declared_in(manifest: Path, progress: Progress = silent) -> list[PatchReference]:
    """Return a manifest's patches in order. Remote ones are fetched, unless they were before."""
    references = [
        reference
        for entry in read_manifest(manifest)
        for reference in _entry_references(entry, manifest, progress)
    ]
    options = options_of(references)
    for reference in references:
        if isinstance(reference, DiffWithOptions) and options[reference.file] != reference.options:
            raise refusal(
                f"the manifest has {reference.file} twice, with different options",
                "remove one of the two",
                place=str(manifest),
            )
    return references


def options_of(references: Sequence[PatchReference]) -> dict[Path, DiffOptions]:
    """Return the options of the diffs that have their own. Expand manifests first."""
    return dict(reference for reference in references if isinstance(reference, DiffWithOptions))


def sources_of(references: Sequence[PatchReference], note: Note = ignore) -> list[Source]:
    """Return the source of each patch once, however its path was written. URLs are downloaded."""
    plain = [
        reference.file if isinstance(reference, DiffWithOptions) else reference
        for reference in expand_manifests(references)
    ]
    named = [Path(os.path.expanduser(path)) for path in plain if not isinstance(path, Patch)]
    sources: list[Source] = []
    for reference in plain:
        if isinstance(reference, str) and is_url(reference):
            from patchkit.resolve.download import download_diff  # late: HTTP is slow to import

            reference = download_diff(reference)
        for source in (
            [reference] if isinstance(reference, Patch) else patch_sources(reference, note, named)
        ):
            if (resolved := _resolve_links(source)) not in sources:
                sources.append(resolved)
    return sources


def _entry_references(entry: Entry, manifest: Path, progress: Progress) -> list[PatchReference]:
    options = DiffOptions(entry.base, entry.recount, entry.exclude)
    if isinstance(entry.source, Commits):
        from patchkit.upstream.export import export_commits  # late: it needs git

        file, base = export_commits(entry.source.repo, entry.source.commits, progress)
        return [DiffWithOptions(_resolve_folder(file), options._replace(base=str(base)))]
    if options == DiffOptions():
        return [entry.source]
    references: list[PatchReference] = []
    for source in sources_of([entry.source]):
        if isinstance(source, Path):
            references.append(DiffWithOptions(source, options) if is_diff(source) else source)
    if not options_of(references):
        raise refusal(
            f"base, exclude and recount are for diffs, and {entry.source} is not a diff",
            "remove them from that patch",
            place=str(manifest),
        )
    return references


def _resolve_links(source: Source) -> Source:
    if not isinstance(source, Path):
        return source
    # A link to a diff keeps its own name, which names the patch and may number it in a series.
    return _resolve_folder(source) if is_diff(source) else source.resolve()


def _resolve_folder(file: Path) -> Path:
    return file.parent.resolve() / file.name
