"""Several patches in a run, and variants that are chosen by fit."""

import json

import pytest

import patchkit
from patchkit import AddField, AddImport, Patch, Replace, Variant
from support import cli, cli_json, contents, refused, write

ARGS = "pkg.mod:Args"
MISFIT = AddField(ARGS, "z = 0", after="gone")
ELSEWHERE = Patch("elsewhere", edits=[AddField("another.mod:Args", "a = 0")])
RETIRED = Patch("retired", variants=[Variant("old", [MISFIT], when=[f"{ARGS}.gone"])])
TAKEN = Patch("taken", edits=[AddField(ARGS, "second: int = 2")])


def patch(name, after="first", **options):
    return Patch(name, edits=[AddField(ARGS, f"{name} = 0", after=after)], **options)


def apply(tree, *patches, **options):
    result = patchkit.apply(*patches, target=tree, verify="static", **options)
    return {entry.name: entry.outcome for entry in result.patches}


def test_a_folder_applies_by_name_with_requirements_first_or_not_at_all(tree, tmp_path):
    text = "from patchkit import *\n"
    text += "P = Patch({!r}, edits=[AddField({!r}, {!r}, after={!r})], requires={})"
    folder = write(
        tmp_path / "patches",
        {
            "1.py": text.format("b", ARGS, "b = 0", "a", ["a"]),
            "2.py": text.format("c", ARGS, "c = 0", "b", []),
            "3.py": text.format("a", ARGS, "a = 0", "first", []),
            "4.py": text.format("d", ARGS, "d = 0", "gone", []),
        },
    )
    before = contents(tree)

    assert "d: anchor not found" in refused(apply, tree, folder)
    assert contents(tree) == before
    (folder / "4.py").unlink()
    assert list(apply(tree, folder)) == ["a", "b", "c"]
    assert cli_json("show", folder / "1.py")["requires"] == ["a"]
    assert patchkit.revert(folder).reverted == ["a", "b", "c"]
    assert contents(tree) == before


def test_a_requirement_must_be_in_the_tree_and_stays_there(tree):
    a, b = patch("a"), patch("b", "second", requires=["a"])
    pristine = (tree / "pkg/mod.py").read_text()

    assert "b requires a, which is not applied" in refused(apply, tree, b)
    apply(tree, a)
    (tree / "pkg/mod.py").write_text(pristine)
    assert "b requires a, which is lost" in refused(apply, tree, b)
    apply(tree, a)
    assert apply(tree, b) == {"b": "applied"}
    assert "revert b first, or name both" in refused(patchkit.revert, "a")
    assert patchkit.revert("a", force=True, dry_run=True).reverted == ["a"]
    assert apply(tree, patch("b", "second")) == {"b": "already applied"}
    assert patchkit.revert("a").reverted == ["a"]


def test_what_upstream_has_taken_is_done_and_meets_a_requirement(tree):
    outcomes = apply(tree, patch("b", requires=["taken"]), TAKEN)

    assert outcomes == {"taken": "already there", "b": "applied"}


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_conflict_holds_whichever_side_declares_it(tree, order):
    patches = {"a": patch("a", conflicts=["b"]), "b": patch("b")}
    first, second = (patches[letter] for letter in order)

    assert refused(apply, tree, first, second).count("a conflicts with b") == 1
    apply(tree, first)
    assert f"first run `patchkit revert {first.name} --target {tree}`" in refused(
        apply, tree, second
    )


def test_a_conflict_counts_with_what_is_there_and_not_with_what_is_skipped(tree):
    a = patch("a", conflicts=["taken", "retired"])

    assert "a conflicts with taken, which this tree has" in refused(apply, tree, a, TAKEN)
    assert apply(tree, a, RETIRED)["a"] == "applied"


def test_bad_relations_are_refused(tree):
    circle = patch("a", requires=["b"]), patch("b", requires=["a"])

    assert "a requires b requires a" in refused(apply, tree, *circle)
    assert "is not a list" in refused(patch, "a", requires="other")
    assert "with itself" in refused(patch, "a", conflicts=["a"])
    assert "is not a valid patch name" in refused(patch, "a", requires=[TAKEN])
    assert "and conflicts with it" in refused(patch, "a", requires=["b"], conflicts=["b"])


def test_a_patch_for_another_tree_is_reported_and_blocks_nothing(tree):
    others = ELSEWHERE, RETIRED, patch("b", requires=["retired"])

    message = refused(apply, tree, *others)
    result = patchkit.apply(*others, patch("a"), target=tree, verify="static")

    assert [entry.outcome for entry in result.patches] == [*["not for this tree"] * 3, "applied"]
    for reason in ("is for another", "retired has no variant", "b requires retired"):
        assert reason in message
        assert reason in str(result.notes)


def test_a_skipped_patch_keeps_what_it_had_applied(tree):
    apply(tree, patch("retired"))

    result = patchkit.apply(RETIRED, TAKEN, target=tree)

    assert result.files == {}
    assert "the earlier version of retired stays applied" in result.notes
    assert [entry.state for entry in patchkit.status().patches] == ["applied"]


def test_the_matrix_brings_requirements_and_hides_no_missing_variant(index):
    index.publish("1.0")
    patchkit.add_snapshots("pkg==1.0")
    patches = patch("b", "a", requires=["a"]), patch("a")

    assert patchkit.matrix(*patches, jobs=1).ok
    assert not patchkit.matrix(*patches, RETIRED, together=True).ok


def ported(*edits, when=()):
    return Patch(
        "p",
        variants=[Variant(f"v{number}", group, when=when) for number, group in enumerate(edits)],
    )


def test_the_first_variant_that_fits_and_is_sound_is_used(tree):
    unsound = [AddImport("pkg.mod", "from pkg import gone")]
    good = [AddField(ARGS, "a = 0")]
    variants = ported([AddField(ARGS, "b = 0"), MISFIT], unsound, good, [AddField(ARGS, "c = 0")])

    assert patchkit.apply(variants, target=tree).patches[0].variant == "v2"
    assert "b = 0" not in (tree / "pkg/mod.py").read_text()
    assert apply(tree, variants) == {"p": "already applied"}


def test_where_no_variant_fits_the_nearest_is_reported(tree):
    other = Replace(ARGS, "absent", "1")

    message = refused(apply, tree, ported([MISFIT, other], [MISFIT], [other, MISFIT]))

    assert "variant: v1, the nearest of 3" in message
    assert "absent" not in message


def test_a_variant_of_another_era_does_not_hide_a_break(tree):
    eras = ported([MISFIT], when=[ARGS]).with_variant(Variant("older", [AddField(ARGS, "a = 0")]))

    assert "anchor not found" in refused(apply, tree, eras)


@pytest.fixture
def scratch(index):
    index.publish("1.0")
    patchkit.add_snapshots("pkg==1.0")
    return patchkit.status(target="pkg==1.0").tree.root


@pytest.mark.parametrize("usage", ["apply p --partial", "capture --out p.py --variant 2"])
def test_the_removed_ways_of_porting_point_to_rebase(usage):
    assert "patchkit rebase" in cli(*usage.split(), expect=2).stderr


def test_a_patch_that_was_recorded_as_partly_applied_is_applied_afresh(tree):
    apply(tree, patch("a"))
    state = patchkit.status(target=tree).tree.store.folder / "state.json"
    document = json.loads(state.read_text())
    del document["checksum"]
    document["patches"][0]["partial"] = True
    state.write_text(json.dumps(document))

    assert [found.state for found in patchkit.status(target=tree).patches] == ["partial"]
    assert apply(tree, patch("a")) == {"a": "applied"}
    assert patchkit.status(target=tree).ok


def test_a_diff_is_read_against_its_base_and_reverted_without_it(scratch, tree, tmp_path):
    hunk = "@@ -2,2 +2,3 @@\n     first = 1\n+    mine = 2\n \n"
    (diff := tmp_path / "fix.patch").write_text(f"--- a/pkg/mod.py\n+++ b/pkg/mod.py\n{hunk}")
    before, base = contents(tree), "pkg==1.0"

    assert "give --base" in refused(patchkit.matrix, diff)
    assert patchkit.matrix(diff, base=base).ok
    assert cli_json("show", diff, "--base", base)["name"] == "fix"
    assert b"+    mine = 2" in patchkit.diff(diff, target=tree, base=base).unified()
    cli("apply", diff, "--target", tree, "--base", base)
    assert patchkit.revert(diff).reverted == ["fix"]
    assert contents(tree) == before


def test_a_diff_for_another_package_does_not_block_the_others(tree, tmp_path):
    diff = "--- a/vllm/envs.py\n+++ b/vllm/envs.py\n@@ -1 +1 @@\n-A = 1\n+A = 2\n"
    other = write(tmp_path, {"other.patch": diff}) / "other.patch"
    mine = patchkit.Patch("mine", edits=[patchkit.AddField("pkg.mod:Args", "mine = 0")])

    assert "changes no file" in refused(patchkit.apply, other, target=tree)
    result = patchkit.apply(other, mine, target=tree, verify="static")
    assert [entry.name for entry in result.patches] == ["mine"]
    assert any("other is not for this tree" in note for note in result.notes)
