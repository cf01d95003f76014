"""`probe` against vLLM's real parser, and `run` on its real engine."""

from harness import Engines, environment_for, requests
from proof import GATED, assert_gated
from server import alone_crowded_alone

from support import contents
from support.real_parsers import assert_agrees
from support.through_run import python_through_run


def test_probe_reads_the_flags_of_the_real_parser(release, python, tmp_path):
    release.copy_into(tree := tmp_path / "tree")

    assert_agrees("vllm", python, tree, environment_for(tree, tmp_path))


def test_run_patches_the_engine_process_of_an_untouched_tree(
    release, python, models, stock, eagle, tmp_path
):
    release.copy_into(tree := tmp_path / "tree")
    before, crowd = contents(tree), requests([(0, 12)] * 5)
    through_run = python_through_run(python, "spec-disable", tmp_path)
    engines = Engines(through_run, release, tree, models, tmp_path)
    run = alone_crowded_alone(engines, stock, eagle, GATED, crowd, tmp_path)

    assert_gated(run)
    assert contents(tree) == before
