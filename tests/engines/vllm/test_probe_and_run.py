"""`probe` against vLLM's real parser, and `run` on its real engine."""

import json
from dataclasses import replace

from harness import Engines, Run, requests
from proof import GATED, assert_gated
from server import complete, launched

from real_parsers import assert_agrees
from support import contents
from through_run import python_through_run


def test_probe_reads_the_flags_of_the_real_parser(release, python, tmp_path):
    release.copy_into(tree := tmp_path / "tree")
    environment = Engines(python, release, tree, None, tmp_path).environment

    assert_agrees("vllm", python, tree, environment)


def test_run_patches_the_engine_process_of_an_untouched_tree(
    release, python, models, stock, eagle, tmp_path
):
    release.copy_into(tree := tmp_path / "tree")
    before, crowd = contents(tree), requests([(0, 12)] * 5)
    through_run = python_through_run(python, "spec-disable", tmp_path)
    engines = Engines(through_run, release, tree, models, tmp_path)
    with launched(engines, eagle, GATED, tmp_path) as url:
        replies = [complete(url, load) for load in (crowd[:1], crowd, crowd[:1])]
    (tmp_path / "tokens.json").write_text(json.dumps(replies))
    plain = stock.run(replace(eagle, method=None), load=crowd).tokens

    assert replies == [plain[:1], plain, plain[:1]]
    assert_gated(Run(eagle, tmp_path))
    assert contents(tree) == before
