"""From what a user typed to the files that define patches, without loading any.

A name means a patch of the catalogue, to which other packages can add by an entry point. A folder
means its patches, in the order of its `series` file or else of their names.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.errors import described, first_few, refusal
from patchkit.host.folders import bundled
from patchkit.host.progress import Note, ignore

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from patchkit.patch.model import Patch

GROUP = "patchkit.patches"

ENTRY = "patch.py"
SERIES = "series"
_DIFF_SUFFIXES = (".patch", ".diff")
_SKIPPED_STARTS = ("_", ".", "test_")
_FILE_HEADER = re.compile(rb"^[ \t]*(?:diff --git |--- .*\n[ \t]*\+\+\+ )", re.M)
_SET_ASIDE = re.compile(r"(?:~|\.(?:orig|rej|bak|old|off|disabled|md|rst))$|^README", re.I)
_SNIFFED_BYTES = 2**16
_MOST_LISTED = 10


def catalogue_files() -> dict[str, Path]:
    entries = sorted(bundled("patches").glob(f"*/{ENTRY}"))
    return {entry.parent.name.replace("_", "-"): entry for entry in entries}


def catalogue_names() -> list[str]:
    """Those that ship with patchkit, and then those of other packages."""
    return list(dict.fromkeys([*catalogue_files(), *plugins()]))


def name_from(text: str) -> str:
    """The nearest thing to `text` that a patch can be named."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-") or "patch"


def diff_name(path: Path) -> str | None:
    """A diff that is applied directly has the name of its file, so `revert` need not read it."""
    if not is_diff(path):
        return None
    return name_from(path.stem if has_diff_suffix(path) else path.name)


def free_name(name: str, file: Path, taken: Collection[str]) -> str:
    """`name` if it is not taken, and else that with the file's folder in front."""
    folder = file.absolute().parent.name
    starts = chain([folder], (f"{folder}-{number}" for number in count(2)))
    options = chain([name], (f"{name_from(start)}-{name}" for start in starts))
    return next(option for option in options if option not in taken)


@dataclass(frozen=True)
class Plugin:
    """A name, and the entry points that claim it."""

    name: str
    entries: "tuple[EntryPoint, ...]"

    @property
    def providers(self) -> str:
        return " and ".join(sorted(it.dist.name if it.dist else it.value for it in self.entries))

    def load(self) -> "Patch":
        from patchkit.patch.model import Patch  # late: names alone need no edits

        entry, *others = self.entries
        if others:
            raise refusal(
                f"{self.providers} each add a patch named {self.name}",
                "uninstall one of them, or name the patch by its path",
            )
        where = f"the entry point {self.name} = {entry.value} of {self.providers}"
        next_step = f"correct {self.providers}, or uninstall it"
        try:
            patch = entry.load()
        except (Exception, SystemExit) as error:
            reason = described(error).partition("\n")[0]
            raise refusal(f"{where} does not load: {reason}", next_step) from error
        if not isinstance(patch, Patch):
            raise refusal(f"{where} is not a Patch", f"write it as module:PATCH; {next_step}")
        if patch.name != self.name:
            raise refusal(f"{where} gives a patch named {patch.name}", next_step)
        return patch


def patch_sources(
    reference: str | os.PathLike[str], note: Note = ignore, named: Collection[Path] = ()
) -> Sequence[Path | Plugin]:
    """What is meant by a catalogue name, a patch's or a diff's path, or a folder of those."""
    path = Path(os.path.expanduser(reference))
    name = str(reference)
    is_name = isinstance(reference, str) and "/" not in name and not _is_patch_file(path)
    if is_name and (source := catalogue_files().get(name) or plugins().get(name)):
        return [source]
    if path.is_file():
        return _patches_in(path.parent, note) if path.name == SERIES else [path]
    if not reference or not path.is_dir():
        close = get_close_matches(name, catalogue_names(), n=1)
        raise refusal(
            f"unknown patch {name!r}: it is neither in the catalogue nor a path",
            f"did you mean {close[0]}?" if close else "`patchkit list` shows the catalogue",
        )
    return _patches_in(path, note, named)


def plugins() -> dict[str, Plugin]:
    from importlib.metadata import entry_points  # late: it reads every installed package's data

    claims = defaultdict(list)
    for entry in entry_points(group=GROUP):
        claims[entry.name].append(entry)
    return {name: Plugin(name, tuple(claims[name])) for name in sorted(claims)}


def has_diff_suffix(path: Path) -> bool:
    return path.suffix.lower() in _DIFF_SUFFIXES


def is_diff(path: Path) -> bool:
    """By its name, or by its text: quilt's patches may have any name."""
    return has_diff_suffix(path) or (not _is_python(path) and _has_file_header(path))


def _is_patch_file(path: Path) -> bool:
    return (_is_python(path) or has_diff_suffix(path)) and path.is_file()


def _patches_in(folder: Path, note: Note, named: Collection[Path] = ()) -> list[Path]:
    """Any other diff in the folder is refused, or noted if it is plainly meant to be left out.

    `named` are the other files and folders of the same command.
    """
    if (folder / SERIES).is_file():
        patches = _listed(folder / SERIES)
    elif (folder / ENTRY).is_file():
        patches = [folder / ENTRY]
    else:
        patches = _by_name(folder)
    elsewhere = [
        path.absolute() for path in named if not folder.absolute().is_relative_to(path.absolute())
    ]
    reasons = {
        file: _why_skipped(file, folder)
        for file in _others(folder, patches)
        if not any(map(file.absolute().is_relative_to, elsewhere))
    }
    if unclear := [f"not taken: {file}" for file, reason in reasons.items() if reason is None]:
        raise refusal(
            f"{folder} holds diffs in subfolders or under other names, which may belong to it",
            "list the set in a file named series, name these too, or put `_` before their names",
            *first_few(unclear, _MOST_LISTED),
        )
    skipped = [f"skipped {file}: {reason}" for file, reason in reasons.items()]
    if not patches:
        raise refusal(
            f"{folder} holds no patches",
            f"name a .py file, a diff, a folder with a {ENTRY}, or a folder of those",
            *first_few(skipped, _MOST_LISTED),
        )
    for text in skipped:
        note(text)
    return patches


def _by_name(folder: Path) -> list[Path]:
    found = []
    for entry in sorted(folder.iterdir(), key=_natural_order):
        file = entry / ENTRY if entry.is_dir() else entry
        if entry.name.startswith(_SKIPPED_STARTS):
            continue
        if file.is_symlink() and not file.exists() and (_is_python(file) or has_diff_suffix(file)):
            raise refusal(f"{file} is a link that leads nowhere", "correct it, or remove it")
        if _is_patch_file(file) and not (_imported_as(file) or _is_cover_letter(file)):
            found.append(file)
    return found


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    """Puts 2 before 10."""
    pieces = re.split(r"([0-9]+)", path.name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def _listed(series: Path) -> list[Path]:
    """As quilt reads it: a path on each line, then options, and comments after `#`."""
    found: list[Path] = []
    text = series.read_text("utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise refusal("the series file is not UTF-8 text", "save it as UTF-8", place=str(series))
    for number, line in enumerate(text.splitlines(), 1):
        place = f"{series}:{number}"
        name, *options = re.split(r"\s+(?=-)", re.sub(r"(^|\s)#.*", "", line).strip())
        if not name:
            continue
        if unknown := [option for option in options if not re.fullmatch(r"-p ?\d+", option)]:
            raise refusal(
                f"the series gives {name} the option {unknown[0]}, which patchkit does not have",
                "make the diff so that it needs no option but -p",
                place=place,
            )
        path = series.parent / name
        path = path / ENTRY if os.path.isdir(path) else path
        if not os.path.isfile(path):
            raise refusal(
                f"the series lists {name!r}, and there is no such patch",
                "correct that line, or put a # before it",
                place=place,
            )
        if path in found:
            raise refusal(f"the series lists {name} twice", "remove one line", place=place)
        found.append(path)
    return found


def _others(folder: Path, patches: Collection[Path]) -> Iterator[Path]:
    """What looks like a patch, at any depth, and is not taken."""
    taken, has_series = {os.path.normpath(path) for path in patches}, (folder / SERIES).is_file()
    for file in _files_under(folder, {os.path.realpath(folder)}):
        is_unlisted = has_series and file.parent == folder and _is_python(file)
        is_patch = file.name == ENTRY or is_unlisted or _may_be_diff(file)
        if is_patch and os.path.normpath(file) not in taken:
            yield file


def _files_under(folder: Path, seen: set[str]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=_natural_order):
        if not entry.is_dir():
            yield entry
        elif (real := os.path.realpath(entry)) not in seen and _may_hold_patches(entry):
            seen.add(real)
            yield from _files_under(entry, seen)


def _may_hold_patches(folder: Path) -> bool:
    """Not git's or quilt's own, a virtual environment, or the files that a patch adds."""
    if folder.name in (".git", ".pc") or not os.access(folder, os.R_OK | os.X_OK):
        return False
    owner = ENTRY if folder.name == "files" else f"{folder.name.removesuffix('_files')}.py"
    is_added = folder.name.endswith("files") and folder.with_name(owner).is_file()
    return not (is_added or (folder / "pyvenv.cfg").exists())


def _may_be_diff(file: Path) -> bool:
    """Also one that is compressed, or was renamed to turn it off."""
    has_suffix = any(suffix.lower() in _DIFF_SUFFIXES for suffix in file.suffixes)
    return (has_suffix and not _is_python(file)) or is_diff(file)


def _why_skipped(file: Path, folder: Path) -> str | None:
    """None where nothing shows that it is meant to be."""
    parts = file.relative_to(folder).parts
    if (folder / SERIES).is_file():
        return "the series file does not list it"
    for home in (folder, folder / parts[0]):
        if (home / ENTRY).is_file() and home / ENTRY != file:
            return f"{home} is one patch, its {ENTRY}"
    if any(part.startswith(("_", ".")) for part in parts) or (
        file.name == ENTRY and parts[0].startswith("test_")
    ):
        return "a name in its path begins with `.`, `_` or `test_`"
    if patch := _imported_as(file):
        return f"{patch.relative_to(folder)} stands in for it"
    if _is_cover_letter(file):
        return "it is a cover letter"
    return "it is not named like a patch" if _SET_ASIDE.search(file.name) else None


def _imported_as(file: Path) -> Path | None:
    if not has_diff_suffix(file):
        return None
    return next(filter(Path.is_file, (file.with_suffix(".py"), file.with_suffix("") / ENTRY)), None)


def _is_cover_letter(file: Path) -> bool:
    """git numbers it 0. Its interdiff or range-diff would otherwise be read as a change."""
    return re.fullmatch(r"(v\d+-)?0000-cover-letter\.patch", file.name) is not None


def _is_python(path: Path) -> bool:
    return path.suffix.lower() == ".py"


def _has_file_header(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as stream:
        start = stream.read(_SNIFFED_BYTES)
    return (
        _FILE_HEADER.search(start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")) is not None
    )
