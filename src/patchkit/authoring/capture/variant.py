"""Capturing into a patch that exists, as a new variant."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from patchkit.authoring.capture.add_variant import add_variant
from patchkit.authoring.capture.baseline import Baseline
from patchkit.authoring.capture.complete import require_complete
from patchkit.authoring.capture.draft import Drafted
from patchkit.authoring.capture.fresh import Prepared
from patchkit.authoring.write import patch_file
from patchkit.host.errors import refusal
from patchkit.host.store.ledger import Record
from patchkit.patch.load import load_file
from patchkit.patch.model import Patch, Variant
from patchkit.plan.in_use import unused
from patchkit.plan.planner import plan
from patchkit.plan.variants import candidates, lack
from patchkit.workspace import Workspace


class Port:
    """A patch on disk, and the variant that it is to get."""

    def __init__(self, out: Path, variant: str, when: Sequence[str]) -> None:
        self.file, self._variant, self._when = patch_file(out), variant, when
        if not self.file.is_file():
            raise refusal(
                f"--variant adds to a patch's own file, and there is no {self.file}",
                "give --out the patch's .py file or folder; `patchkit import` makes one of a diff",
            )
        if not (variant.strip() and variant.isprintable()):
            raise refusal(f"{variant!r} cannot be a variant's name", "name it after the release")
        self._patch = load_file(self.file)
        self.name, self.packages = self._patch.name, self._patch.packages

    def prepare(self, draft: Drafted, baseline: Baseline) -> Prepared:
        base = baseline.workspace(baseline.patched)
        rivals = candidates(self._patch, base)
        # Last, with the `when` of those that break here: the releases that work keep their variant.
        when = self._when or (rivals[0].when if rivals else ())
        variant = replace(draft.patch.variants[0], name=self._variant, when=tuple(when))
        source = self._source(variant.package, rivals, baseline.own)
        variant, notes = self._with_claims(variant, source, base) if source else (variant, [])
        patch = self._patch.with_variant(variant, first=bool(self._when))
        self._require_chosen(variant, patch, base)
        require_complete(self._patch, draft, baseline)
        write = partial(add_variant, self.file, self._patch, variant, source, bool(self._when))
        return Prepared(patch, notes, write)

    def _with_claims(
        self, variant: Variant, source: Variant, base: Workspace
    ) -> tuple[Variant, list[str]]:
        """With what the old variant claims of a tree and is true here, and notes on the rest."""
        relies_on = tuple(name for name in source.relies_on if not lack(name, base))
        in_use = tuple(claim for claim in source.in_use if not list(unused(self.name, claim, base)))
        untrue = [name for name in source.relies_on if name not in relies_on]
        untrue += [", ".join(claim.hooks) for claim in source.in_use if claim not in in_use]
        notes = [
            f"this tree lacks or does not use {names}, so the new variant makes no claim about it"
            for names in untrue
        ]
        return replace(variant, relies_on=relies_on, in_use=in_use), notes

    def _require_chosen(self, variant: Variant, patch: Patch, base: Workspace) -> None:
        if variant not in candidates(patch, base):
            raise refusal(
                f"this tree does not have all of {', '.join(variant.when)}",
                "give --when a name that this release has and the older ones lack",
            )
        if (chosen := plan(patch, base).variant) is not variant:
            raise refusal(
                f"{self.name} fits this tree already, so a new variant would never be chosen",
                "edit the patch's file, or give --when a package.module:Name that only this "
                "release and later ones have",
                f"variant: {chosen.name}",
            )

    def _source(
        self, package: str, rivals: Sequence[Variant], record: Record | None
    ) -> Variant | None:
        """The variant that the new one was ported from."""
        siblings = (it for it in self._patch.variants if it.package == package)
        recorded = (it for it in siblings if record and it.name == record.variant)
        return next(recorded, rivals[-1] if rivals else None)
