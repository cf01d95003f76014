"""The benchmarks' inputs: real releases, with the catalogue's patch or with edits drawn by lot."""

import ast
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import patchkit
from patchkit.snapshots.cache import Snapshot

OLD_SGLANG, NEW_VLLM = "sglang==0.5.9", "vllm==0.36.0"
LARGE_FILE = "sglang/srt/server_args.py"
_EDITS_A_FILE = 10
_ADDED = "print('drawn by lot')"


@dataclass(frozen=True)
class Case:
    title: str
    tree: Path
    patches: str
    rules: Path | None = None
    """The same change for ast-grep, which cannot add the modules that a real patch has."""


class _Site(NamedTuple):
    """A statement of one line, in a function."""

    path: str
    names: tuple[str, ...]
    statement: str


def unpacked(release: str, folder: Path) -> Path:
    if not (tree := folder / release.partition("=")[0]).exists():
        [fetched] = patchkit.fetch_snapshots(release)
        with closing(Snapshot(fetched.pin, fetched.file)) as snapshot:
            snapshot.unpack(tree)
            record = tree / snapshot.record_path
        # Only modules are unpacked, and the other files must not look removed by hand.
        rows = record.read_text().splitlines(keepends=True)
        record.write_text("".join(it for it in rows if (tree / it.partition(",")[0]).exists()))
    return tree


def catalogue(release: str, folder: Path) -> Case:
    return Case(f"spec-disable on {release}", unpacked(release, folder), "spec-disable")


def edits(count: int, folder: Path) -> Case:
    """One patch, with ten edits in each of some files of vLLM."""
    tree = unpacked(NEW_VLLM, folder)
    files = sorted(tree.glob("vllm/**/*.py"))
    random.Random(0).shuffle(files)
    drawn = (_sites(tree, file)[:_EDITS_A_FILE] for file in files)
    sites = (site for some in drawn if len(some) == _EDITS_A_FILE for site in some)
    return _written(f"{count} edit{'s' * (count > 1)}", tree, [[*islice(sites, count)]], folder)


def stack(count: int, folder: Path) -> Case:
    """Patches of one edit each, all in one large file."""
    tree = unpacked(OLD_SGLANG, folder)
    sites = _sites(tree, tree / "sglang/srt/managers/scheduler.py")[:count]
    assert len(sites) == count
    return _written(f"{count} patches on one file", tree, [[it] for it in sites], folder)


def file_size(times: int, folder: Path) -> Case:
    """Ten edits in SGLang's largest file, with its definitions repeated under other names."""
    tree = unpacked(OLD_SGLANG, folder)
    file = tree / f"sglang/times_{times}.py"
    file.write_bytes(repeated((tree / LARGE_FILE).read_bytes(), times))
    sites = [it._replace(path=f"sglang/{file.name}") for it in _sites(tree, tree / LARGE_FILE)]
    lines = file.read_bytes().count(b"\n")
    return _written(f"a file of {lines} lines", tree, [sites[:_EDITS_A_FILE]], folder)


def repeated(content: bytes, times: int) -> bytes:
    """A module with its classes and functions again, under other names."""
    lines = content.splitlines(keepends=True)
    copies = [
        b"\n\n" + b"".join(lines[it.lineno - 1 : it.end_lineno]).replace(name, name + b"_%d" % n, 1)
        for it in ast.parse(content).body
        if isinstance(it, ast.ClassDef | ast.FunctionDef)
        for name in [b" " + it.name.encode()]
        for n in range(1, times)
    ]
    return b"".join([*lines, *copies])


def _sites(tree: Path, file: Path) -> list[_Site]:
    """One for each method that has an assignment or a call which is in it only once."""
    text, found = file.read_text(), []
    methods = [
        ((owner.name, it.name), it)
        for owner in ast.parse(text).body
        for it in (owner.body if isinstance(owner, ast.ClassDef) else ())
        if isinstance(owner, ast.ClassDef) and isinstance(it, ast.FunctionDef)
    ]
    counts, lines = Counter(names for names, _ in methods), text.split("\n")
    for names, method in (it for it in methods if counts[it[0]] == 1):
        body = "\n".join(lines[method.lineno : method.end_lineno])
        for it in method.body:
            code = lines[it.lineno - 1].strip()
            is_plain = isinstance(it, ast.Assign) or (isinstance(it, ast.Expr) and code[-1] == ")")
            is_one_line = it.lineno == it.end_lineno and not {*"#$"} & {*code}
            if is_plain and is_one_line and body.count(code) == 1:
                found.append(_Site(file.relative_to(tree).as_posix(), names, code))
                break
    return random.Random(0).sample(found, len(found))


def _written(title: str, tree: Path, patches: Sequence[Sequence[_Site]], folder: Path) -> Case:
    (place := folder / title.replace(" ", "-")).mkdir(exist_ok=True)
    kinds, rules = cycle(("before", "after", "instead")), list[str]()
    for number, sites in enumerate(patches):
        pairs = [_edit_and_rule(site, next(kinds), len(rules) + n) for n, site in enumerate(sites)]
        code = "".join(f"    {edit},\n" for edit, _ in pairs)
        (place / f"p{number:02}.py").write_text(
            "from patchkit import Insert, Patch, Replace\n"
            f"PATCH = Patch('p{number}', edits=[\n{code}])\n"
        )
        rules += [rule for _, rule in pairs]
    (place / "rules.yml").write_text("\n---\n".join(rules))
    return Case(title, tree, str(place), place / "rules.yml")


def _edit_and_rule(site: _Site, kind: str, number: int) -> tuple[str, str]:
    module = site.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    address, old = f"{module}:{'.'.join(site.names)}", site.statement
    if kind == "instead":
        new = f"if True:\n    {old}"
        edit = f"Replace({address!r}, {old!r}, {new!r})"
    else:
        new = f"{_ADDED}\n{old}" if kind == "before" else f"{old}\n{_ADDED}"
        edit = f"Insert({address!r}, {_ADDED!r}, {kind}={old!r})"
    rule = {"pattern": old, "all": [*_scopes(site.names)]}
    document = {"id": f"r{number}", "language": "python", "files": [site.path], "rule": rule}
    return edit, json.dumps(document | {"fix": new, "severity": "hint"})


def _scopes(names: Sequence[str]) -> Iterator[object]:
    for kind, name in zip(("class_definition", "function_definition"), names, strict=True):
        has = {"field": "name", "regex": f"^{name}$"}
        yield {"inside": {"kind": kind, "has": has, "stopBy": "end"}}
