"""`probe` against vLLM's real parser, and `run` on its real engine."""

from harness import Engines
from real_parsers import assert_agrees


def test_probe_reads_the_flags_of_the_real_parser(release, python, tmp_path):
    release.copy_into(tree := tmp_path / "tree")
    environment = Engines(python, release, tree, None, tmp_path).environment

    assert_agrees("vllm", python, tree, environment)
