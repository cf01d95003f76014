"""The docs are correct: examples run, links resolve, and generated sections are up to date."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
import uv

import patchkit
from patchkit.cli import build_app
from patchkit.host.folders import user_cache
from patchkit.linediff import unified_diff
from support import CHECKOUT, commit_all, git, make_venv, release_file, write
from support.installers import sglang_files, sglang_wheel_in, uv_pip
from support.mock_sglang import MockSGLang
from support.pages import PAGES, anchors, blocks, joined, replaced, tokens

COMMANDS = typer.main.get_command(build_app())
HOSTS = {"node1": "box", "node2": "two"}
WALKTHROUGH = "docs/walkthrough.md"


def examples(language):
    return [
        pytest.param(block, id=f"{page}-{number}")
        for page in PAGES
        for number, block in enumerate(blocks(page, language), 1)
        if page != WALKTHROUGH  # its steps depend on each other
    ]


def parse(line):
    """Parse a command line with the real parser, without running it."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;)")
    lexer.whitespace_split = True
    words = [*lexer, ";"]
    words = words[: next(at for at, word in enumerate(words) if word[0] in "|&;)")]
    command = COMMANDS
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    if hasattr(command, "commands"):  # its options act as they are parsed
        assert {*words} <= {
            "--help",
            *(name for option in command.params for name in option.opts),
        }, line
    elif "--help" not in words:
        command.make_context(command.name, words, **command.context_settings)


def shows(expected, output):
    """Match output. `...` is any text, or alone on a line any lines. Extra spaces are ignored."""
    lines = (" ".join(line.split()) for line in expected.splitlines())
    pattern = "".join(
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in lines
    )
    return re.fullmatch(
        pattern, "".join(" ".join(line.split()) + "\n" for line in output.splitlines())
    )


def run_session(session, folder):
    """Run each `$` line in a shell, and compare what it prints with the lines below it."""
    command = f'patchkit() {{ {shlex.quote(sys.executable)} -m patchkit "$@"; }}'
    for step in re.split(r"^\$ ", joined(session), flags=re.M)[1:]:
        line, _, expected = step.partition("\n")
        script = f"{command}; {line}"
        run = subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True)
        assert shows(expected, run.stdout), f"$ {line}\n{run.stdout}{run.stderr}"
        assert "error:" not in run.stderr, run.stderr


@pytest.fixture
def cached():
    """The releases that the examples name."""
    (folder := user_cache() / "snapshots").mkdir(parents=True)
    for release in ("sglang==0.5.9", "sglang==0.5.14"):
        shutil.copy(release_file(release), folder)


@pytest.fixture
def banner(tmp_path):
    (file := tmp_path / "banner.py").write_text(blocks("docs/writing-a-patch.md", "python")[0])
    return file


def test_the_generated_parts_are_fresh():
    for path, content in runpy.run_path(CHECKOUT / "scripts/reference.py")["pages"]().items():
        assert path.read_text() == content, "run scripts/reference"


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses(page):
    for token in tokens(page):
        if token.type == "fence" and token.info in ("sh", "console", "dockerfile", "ini"):
            start = r"^\$ " if token.info == "console" else r"(?:^ *|&& |/bin/)"
            for line in re.findall(rf"{start}patchkit (.*)", joined(token.content), re.M):
                parse(line)
        elif token.type == "code_inline" and token.content.startswith("patchkit "):
            try:
                parse(token.content.removeprefix("patchkit "))
            except typer.BadParameter as error:  # a sentence may name a command alone
                if type(error).__name__ != "MissingParameter":
                    raise


@pytest.mark.parametrize("line", ["aply x", "apply x --no", "apply --verify no", "snapshot no"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(Exception, match=r"aply|\bno\b"):
        parse(line)


@pytest.mark.parametrize("code", examples("python"))
def test_every_python_example_runs(code, request):
    places = dict(HOSTS)
    if "/root/sglang" in code:
        places["/root/sglang"] = request.getfixturevalue("sglang")
    if "node1" in code:
        request.getfixturevalue("machines")

    exec(replaced(code, places), {})


def test_the_example_patches_apply_to_the_real_release(sglang, banner):
    (second := banner.with_name("colour.py")).write_text(blocks("docs/edits.md", "python")[-1])

    result = patchkit.apply(second, banner, target=sglang)

    assert [patch.name for patch in result.patches] == ["banner", "banner-colour"]
    assert list(result.files.values()) == ["changed"]


@pytest.mark.parametrize("session", examples("console"))
def test_the_output_that_is_shown_is_real(session, request, cached, banner):
    if "node1" in session:
        sglang, machines = map(request.getfixturevalue, ("sglang", "machines"))
        shutil.copytree(sglang, machines.home("two") / "sglang")
        shutil.move(sglang, machines.home("box"))
        patchkit.apply("spec-disable", host="box", target="sglang", verify="static")

    run_session(replaced(session, HOSTS), banner.parent)


def test_the_walkthrough_runs_as_it_is_written(cached, tmp_path):
    fixed = "sglang/srt/sampling/penaltylib/min_new_tokens.py"
    old, new = sglang_files("0.5.9"), sglang_files("0.5.14")
    upstream = tmp_path / "upstream"
    for release in (old, new):
        files = {"python/sglang/__init__.py": "", f"python/{fixed}": release[fixed].decode()}
        commit_all(write(upstream, files))
    server = "sglang/srt/entrypoints/http_server.py"
    longer = old[server].replace(b'CHECK_TIMEOUT", 20', b'CHECK_TIMEOUT", 60')
    mine = write(tmp_path / "mine", {"patchkit.toml": blocks(WALKTHROUGH, "toml")[0]})
    (mine / "fixes").mkdir()
    (mine / "fixes/timeout.patch").write_bytes(unified_diff(server, old[server], longer))
    site = make_venv(venv := tmp_path / "serve")
    uv_pip(venv, "install", sglang_wheel_in(tmp_path, "0.5.9"))
    sglang_wheel_in(tmp_path, "0.5.14")

    with MockSGLang(version=(0, 5, 9), launched_with="auto") as mock:
        places = {
            "/opt/serve": venv,
            "~/sglang": upstream,
            "a1b2c3d": git(upstream, "rev-parse", "HEAD").strip(),
            "http://127.0.0.1:30000": mock.url,
            "uv pip install": f"{uv.find_uv_bin()} pip install --no-config --no-cache --no-index "
            f"--find-links {tmp_path}",
        }
        session = replaced("".join(blocks(WALKTHROUGH, "console")), places)
        run_session(session, mine)

    modules = (site / "sglang").rglob("*.py")
    assert {path.relative_to(site).as_posix(): path.read_bytes() for path in modules} == new


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    assert len({*anchors(page)}) == len(anchors(page)), "two headings have one anchor"
    for link in (token.attrs["href"] for token in tokens(page) if token.type == "link_open"):
        path, _, anchor = link.partition("#")
        file = (CHECKOUT / page).parent / path if path else CHECKOUT / page
        assert file.exists(), link
        assert not anchor or anchor in anchors(file), link


@pytest.mark.parametrize("page", PAGES)
def test_every_file_of_the_project_that_a_page_names_exists(page):
    own = r"(?<![\w/.-])(?:scripts|benchmarks|vendor_snapshots|tests/long|\.ci)/[\w./-]*[\w/]"
    for path in re.findall(own, (CHECKOUT / page).read_text()):
        assert (CHECKOUT / path).exists(), path


def test_every_page_that_the_code_names_exists():
    for folder in ("src", "patches", "benchmarks", "scripts", ".ci", ".github"):
        for file in (CHECKOUT / folder).rglob("*"):
            if file.is_file() and file.suffix in (".py", ".sh", ".yml", ""):
                for page, anchor in re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", file.read_text()):
                    assert page in PAGES, file
                    assert not anchor or anchor in anchors(page), file


def test_the_readme_leads_to_every_page():
    links = {token.attrs["href"] for token in tokens("README.md") if token.type == "link_open"}

    assert {*PAGES} - links == {"README.md"}


def test_the_architecture_names_every_package():
    page = (CHECKOUT / "docs/architecture.md").read_text()

    for package in (CHECKOUT / "src/patchkit").glob("*/__init__.py"):
        assert f"`{package.parent.name}/`" in page


def test_the_architecture_names_only_files_that_exist():
    page = (CHECKOUT / "docs/architecture.md").read_text()
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", page)

    assert "api/apply.py" in paths
    for path in paths:
        assert (CHECKOUT / "src/patchkit" / path).exists() or (CHECKOUT / path).exists(), path


def test_the_changelog_has_this_version():
    declared = re.search(r'^version = "(.*)"', (CHECKOUT / "pyproject.toml").read_text(), re.M)[1]

    assert f"\n## {declared}\n" in (CHECKOUT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("page", PAGES)
def test_no_page_installs_the_unrelated_project_of_that_name(page):
    assert not re.search(
        r"""install (-\S+ )*["']?patchkit(?![-\w])""", (CHECKOUT / page).read_text()
    )
