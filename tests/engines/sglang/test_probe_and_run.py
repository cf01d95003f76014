"""`probe` against SGLang's real parser, and `run` on its real server."""

import shutil

import pytest
from harness import environment_for, requests
from proof import GATED, assert_gated, assert_plain_tokens
from server import launched

from support import contents
from support.real_parsers import assert_agrees
from support.through_run import python_through_run


def test_probe_reads_the_flags_of_the_real_parser(release):
    root = release.package.parent

    assert_agrees("sglang", release.python, root, environment_for(release, root))


@pytest.mark.core
def test_run_patches_the_spawned_scheduler_of_an_untouched_tree(release, stock, tmp_path):
    root = tmp_path / "tree"
    shutil.copytree(release.package, root / "sglang", ignore=shutil.ignore_patterns("__pycache__"))
    before = contents(root)
    python = python_through_run(release.python, "spec-disable", tmp_path)
    arguments = stock.arguments(GATED, "EAGLE")
    with launched(python, arguments, stock.environment_for(root), tmp_path) as server:
        run = server.run(requests())

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert contents(root) == before
