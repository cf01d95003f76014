"""full-help, on the real command line."""

from argparse import SUPPRESS

import pytest


def grep(word, parsed):
    assert parsed.exit_code == 0, parsed.output
    return [line for line in parsed.output.splitlines() if word in line]


def test_unpatched_grep_finds_nothing_though_the_flag_exists(stock_cli):
    assert "--speculative-config" in stock_cli.outline["serve"]
    assert grep("specul", stock_cli("serve --help")) == []


@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_grep_finds_the_flags(patched_cli, flag):
    found = " ".join(grep("specul", patched_cli(f"serve {flag}")))

    assert "--speculative-config" in found
    assert "--speculative-disable-batch-threshold" in found


def test_the_short_flag_gives_the_descriptions_too(patched_cli, stock_cli):
    described = stock_cli.outline["serve"]["--max-model-len"]

    assert "context length" in described
    assert patched_cli.outline["serve"]["--max-model-len"] == described


def test_each_command_lists_each_flag(patched_cli):
    for command, flags in patched_cli.outline.items():
        shown = " ".join(grep("-", patched_cli(f"{command} --help")))

        assert not [flag for flag, help in flags.items() if help != SUPPRESS and flag not in shown]


@pytest.mark.parametrize("search", ["CacheConfig", "max-model-len", "no-such-flag"])
def test_a_search_is_as_it_was(patched_cli, stock_cli, search):
    assert patched_cli(f"serve --help={search}") == stock_cli(f"serve --help={search}")
