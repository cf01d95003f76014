"""Finding the files of the patches that a user names, without loading them.

A name refers to the catalogue, which other packages can extend with an entry point. A folder
refers to its patches, in the order of its `series` file or else of their paths.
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

from patchkit.host.errors import describe_error, first_few, refusal
from patchkit.host.folders import bundled
from patchkit.host.progress import Note, ignore

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from patchkit.patch.model import Patch

ENTRY_POINT_GROUP = "patchkit.patches"

PATCH_FILE = "patch.py"
SERIES = "series"
_DIFF_SUFFIXES = (".patch", ".diff")
_SKIPPED_PREFIXES = ("_", ".", "test_")
_DIFF_TEXT = re.compile(
    rb"^[ \t]*(?:diff --git |--- .*\n[ \t]*\+\+\+ "  # a unified diff
    rb"|\*{15}.*\n[ \t]*\*\*\* \d"  # a context diff
    rb"|\d+(?:,\d+)?[acd]\d+(?:,\d+)?\r?\n[<>] "  # the default format of diff
    rb"|Subject: *\[[^]\n]{,80}PATCH)",  # a mail, whose diff may be encoded
    re.M,
)
COVER_LETTER_SUBJECT = re.compile(rb"^Subject: *\[[^]\n]{,80}\b0+/\d+\]", re.M)
_NUMBERED_MAIL = re.compile(r"(v\d+-)?\d{4}-.*\.patch")
# With `--always`, git ends the message of an empty commit with its signature, and no `---`.
_MAIL_WITHOUT_CHANGES = re.compile(
    rb"From [0-9a-f]{40,64} .*\n(?:(?!---|diff |@@).*\n)*-- \r?\n\d.*\s*"
)
_DISABLED_FILE = re.compile(r"(?:~|\.(?:orig|rej|bak|old|off|disabled|md|rst))$|^README", re.I)
_DISABLED_FOLDER = re.compile(
    r"old|off|disabled|unused|obsolete|deprecated|archived?|attic|backups?|bak", re.I
)
_ALTERNATIVE = re.compile(
    r".*\d\.\d.*|v\d+|latest|main|master|nightly|optional|extras?|experimental|wip|drafts?|debug"
    r"|tests?|testdata|fixtures|examples?|cpu|cuda\d*|cu\d+|rocm\d*|hip|amd|nvidia|[ghntx]pu|ascend",
    re.I,
)
_SNIFFED_BYTES = 2**16
_MAX_LISTED = 10


def catalogue_files() -> dict[str, Path]:
    entries = sorted(bundled("patches").glob(f"*/{PATCH_FILE}"))
    return {entry.parent.name.replace("_", "-"): entry for entry in entries}


def catalogue_names() -> list[str]:
    """Return the names of patchkit's own patches, and then those of other packages."""
    return list(dict.fromkeys([*catalogue_files(), *plugins()]))


def name_from(text: str) -> str:
    """Turn any text into a valid patch name."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-") or "patch"


def diff_name(path: Path) -> str | None:
    """Return a diff's patch name. It comes from the path, so `revert` need not parse the diff."""
    if not is_diff(path):
        return None
    return name_from(path.stem if has_diff_suffix(path) else path.name)


def free_name(name: str, file: Path, taken: Collection[str]) -> str:
    """Return `name`, with the file's folder in front of it if it is already taken."""
    folder = file.absolute().parent.name
    prefixes = chain([folder], (f"{folder}-{number}" for number in count(2)))
    options = chain([name], (f"{name_from(start)}-{name}" for start in prefixes))
    return next(option for option in options if option not in taken)


@dataclass(frozen=True)
class Plugin:
    """A patch that another package provides, and the entry points that declare its name."""

    name: str
    entries: "tuple[EntryPoint, ...]"

    @property
    def providers(self) -> str:
        names = (entry.dist.name if entry.dist else entry.value for entry in self.entries)
        return " and ".join(sorted(names))

    def load(self) -> "Patch":
        from patchkit.patch.model import Patch  # late: listing names does not need it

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
            reason = describe_error(error).partition("\n")[0]
            raise refusal(f"{where} does not load: {reason}", next_step) from error
        if not isinstance(patch, Patch):
            raise refusal(f"{where} is not a Patch", f"write it as module:PATCH; {next_step}")
        if patch.name != self.name:
            raise refusal(f"{where} gives a patch named {patch.name}", next_step)
        return patch


def patch_sources(
    reference: str | os.PathLike[str], note: Note = ignore, named: Collection[Path] = ()
) -> Sequence[Path | Plugin]:
    """Return the patches that a catalogue name, a file or a folder refers to."""
    path = Path(os.path.expanduser(reference))
    name = str(reference)
    is_name = isinstance(reference, str) and "/" not in name and not _is_patch_file(path)
    if is_name and (source := catalogue_files().get(name) or plugins().get(name)):
        return [source]
    if path.is_file() and _is_cover_letter(path):
        note(f"skipped {path}: it is a cover letter")
        return []
    if is_empty_commit(path) and any(_are_of_one_series(path, other) for other in named):
        note(f"skipped {path}: it is an empty commit")
        return []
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

    entries_by_name = defaultdict(list)
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        entries_by_name[entry.name].append(entry)
    return {name: Plugin(name, tuple(entries_by_name[name])) for name in sorted(entries_by_name)}


def is_url(reference: str) -> bool:
    return reference.lower().startswith(("https://", "http://"))


def has_diff_suffix(path: Path) -> bool:
    return path.suffix.lower() in _DIFF_SUFFIXES


def is_diff(path: Path) -> bool:
    """Tell by the suffix, or else by the content, since quilt's patches may have any name."""
    return has_diff_suffix(path) or (not _is_python(path) and _looks_like_diff(path))


def is_empty_commit(file: Path) -> bool:
    """Whether `git format-patch` wrote this. Any other empty file may be a failed download."""
    if not (_NUMBERED_MAIL.fullmatch(file.name) and file.is_file()):
        return False
    if (size := file.stat().st_size) == 0:
        return True
    return size < _SNIFFED_BYTES and bool(_MAIL_WITHOUT_CHANGES.fullmatch(_read_start(file)))


def _is_patch_file(path: Path) -> bool:
    return (_is_python(path) or has_diff_suffix(path)) and path.is_file()


def _patches_in(folder: Path, note: Note, named: Collection[Path] = ()) -> list[Path]:
    """Return a folder's patches. Any other diff in it is an error, unless it is plainly disabled.

    `named` are the other files and folders of the same command.
    """
    found = _collect(folder, {os.path.realpath(folder)})
    patches = [file for file in found if not is_empty_commit(file)]
    named_separately = [
        path.absolute() for path in named if not folder.absolute().is_relative_to(path.absolute())
    ]
    reasons = {
        file: _why_skipped(file, folder)
        for file in _unused_files(folder, patches)
        if not any(map(file.absolute().is_relative_to, named_separately))
    }
    if unclear := [f"not used: {file}" for file, reason in reasons.items() if reason is None]:
        raise refusal(
            f"cannot tell whether some diffs in {folder} belong to the set",
            "list the set in a file named series, name these too, or put `_` before their names",
            *first_few(unclear, _MAX_LISTED),
        )
    skipped = [f"skipped {file}: {reason}" for file, reason in reasons.items()]
    if not patches:
        raise refusal(
            f"{folder} contains no patches",
            f"name a .py file, a diff, a folder with a {PATCH_FILE}, or a folder of those",
            *first_few(skipped, _MAX_LISTED),
        )
    for text in skipped:
        note(text)
    return patches


def _collect(folder: Path, seen: set[str], is_top: bool = True) -> list[Path]:
    """Return the patches of a folder and its subfolders. `seen` guards against link loops."""
    if (folder / SERIES).is_file():
        return _read_series(folder / SERIES)
    if (folder / PATCH_FILE).is_file():
        return [folder / PATCH_FILE]
    patches = []
    for entry in sorted(folder.iterdir(), key=_natural_order):
        if entry.name.startswith(_SKIPPED_PREFIXES):
            continue
        if entry.is_dir():
            if (entry / PATCH_FILE).is_file():
                patches.append(entry / PATCH_FILE)
            elif _is_part_of_the_set(entry) and _may_enter(entry, seen):
                patches += _collect(entry, seen, is_top=False)
        # Python files in a subfolder are usually helpers, so only its diffs are used.
        elif has_diff_suffix(entry) or (is_top and _is_python(entry)):
            if entry.is_symlink() and not entry.exists():
                raise refusal(f"{entry} is a broken link", "correct it, or remove it")
            if entry.is_file() and not (_python_version_of(entry) or _is_cover_letter(entry)):
                patches.append(entry)
    return patches


def _is_part_of_the_set(subfolder: Path) -> bool:
    return not (_DISABLED_FOLDER.fullmatch(subfolder.name) or _is_alternative(subfolder.name))


def _is_alternative(name: str) -> bool:
    """Whether a subfolder is named like one of several versions or platforms to choose from."""
    return any(_ALTERNATIVE.fullmatch(word) for word in re.split(r"[-_ ]", name))


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    """Sort key that puts 2 before 10."""
    pieces = re.split(r"([0-9]+)", path.name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def _read_series(series: Path) -> list[Path]:
    """Parse a quilt series: a path on each line, then options, and comments after `#`."""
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
                f"the series gives {name} the option {unknown[0]}, which patchkit does not support",
                "create the diff again, so that it needs no option other than -p",
                place=place,
            )
        path = series.parent / name
        path = path / PATCH_FILE if os.path.isdir(path) else path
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


def _unused_files(folder: Path, patches: Collection[Path]) -> Iterator[Path]:
    """Yield the files at any depth that look like patches, but are not among `patches`."""
    used = {os.path.normpath(path) for path in patches}
    for file in _files_under(folder, {os.path.realpath(folder)}):
        is_beside_series = _is_python(file) and file.with_name(SERIES).is_file()
        is_patch = file.name == PATCH_FILE or is_beside_series or _may_be_diff(file)
        if is_patch and os.path.normpath(file) not in used:
            yield file


def _files_under(folder: Path, seen: set[str]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=_natural_order):
        if not entry.is_dir():
            yield entry
        elif _may_enter(entry, seen):
            yield from _files_under(entry, seen)


def _may_enter(folder: Path, seen: set[str]) -> bool:
    """Skip the folders of git and quilt, virtual environments, and the files that a patch adds."""
    real = os.path.realpath(folder)
    if real in seen or folder.name in (".git", ".pc") or not os.access(folder, os.R_OK | os.X_OK):
        return False
    seen.add(real)
    patch_name = (
        PATCH_FILE if folder.name == "files" else f"{folder.name.removesuffix('_files')}.py"
    )
    has_added_files = folder.name.endswith("files") and folder.with_name(patch_name).is_file()
    return not (has_added_files or (folder / "pyvenv.cfg").exists())


def _may_be_diff(file: Path) -> bool:
    """Also true of a diff that is compressed, or was renamed to disable it."""
    has_suffix = any(suffix.lower() in _DIFF_SUFFIXES for suffix in file.suffixes)
    return (has_suffix and not _is_python(file)) or is_diff(file)


def _why_skipped(file: Path, folder: Path) -> str | None:
    """Return None if nothing shows that the file is meant to be skipped."""
    if is_empty_commit(file):
        return "it is an empty commit"
    relative = file.relative_to(folder)
    for parent in (folder / parent for parent in reversed(relative.parents)):
        if (parent / SERIES).is_file():
            return "the series file does not list it"
        if (parent / PATCH_FILE).is_file() and parent / PATCH_FILE != file:
            return f"{parent} is one patch, its {PATCH_FILE}"
    is_test = file.name == PATCH_FILE and relative.parts[0].startswith("test_")
    if is_test or any(part.startswith(("_", ".")) for part in relative.parts):
        return "a name in its path starts with `.`, `_` or `test_`"
    if name := next(filter(_DISABLED_FOLDER.fullmatch, relative.parts[:-1]), None):
        return f"it is in a folder named {name}"
    if patch := _python_version_of(file):
        return f"{patch.relative_to(folder)} is used in its place"
    if _is_cover_letter(file):
        return "it is a cover letter"
    return "it is not named like a patch" if _DISABLED_FILE.search(file.name) else None


def _python_version_of(file: Path) -> Path | None:
    """Return the Python patch beside a diff that has the same name, if there is one."""
    if not has_diff_suffix(file):
        return None
    return next(
        filter(Path.is_file, (file.with_suffix(".py"), file.with_suffix("") / PATCH_FILE)), None
    )


def _is_cover_letter(file: Path) -> bool:
    """The introduction to a series may have an interdiff, which must not be applied."""
    if re.fullmatch(r"(v\d+-)?0000-cover-letter\.patch", file.name):
        return True
    if _is_python(file) or not COVER_LETTER_SUBJECT.search(start := _read_start(file)):
        return False
    return len(start) < _SNIFFED_BYTES and len(re.findall(rb"(?m)^Subject:", start)) == 1


def _are_of_one_series(file: Path, other: Path) -> bool:
    is_beside = other != file and other.parent == file.parent
    return is_beside and _NUMBERED_MAIL.fullmatch(other.name) is not None


def _is_python(path: Path) -> bool:
    return path.suffix.lower() == ".py"


def _read_start(path: Path) -> bytes:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as stream:
        return stream.read(_SNIFFED_BYTES)


def _looks_like_diff(path: Path) -> bool:
    # Dropping the BOM and the zero bytes is enough to find ASCII text in UTF-16.
    text = _read_start(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return _DIFF_TEXT.search(text) is not None
