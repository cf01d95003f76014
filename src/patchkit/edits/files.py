"""The edits that add, move or remove a file, or change it as text."""

import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path, PurePosixPath

from patchkit.edits.base import Edit, headers_given
from patchkit.host.errors import refusal
from patchkit.host.files import STAGED_SUFFIX
from patchkit.host.store.state_dir import is_foreign
from patchkit.linediff import at_newlines, hunks
from patchkit.syntax.branches import describe_headers
from patchkit.syntax.indentation import first_indentation, headings
from patchkit.syntax.mismatch import Mismatch, missing, shorten

_NOT_A_NAME = {"", ".", ".."}
_LONGEST_NAME = 240  # bytes; the temporary copy's name is longer, and must fit in 255
_MAX_LINES_SHOWN = 5
_ANY_NEWLINE = rb"(?:\r\n|(?<!\r)\n)"


@dataclass(frozen=True)
class FileEdit(Edit):
    """An edit whose address is a path.

    A path inside the package begins with the package's name, wherever the tree keeps that folder.
    Any other path is relative to the root of the repository.
    """

    def __post_init__(self) -> None:
        require_plain(self.address)
        self.validate()

    @property
    def path(self) -> str:
        return self.address

    @property
    def package(self) -> None:
        """Always None: a path does not say whether its first folder is a package."""

    @property
    def subject(self) -> str:
        return self.address


def require_plain(path: object) -> None:
    """Refuse a path that could leave the tree, or that is not safe to write to."""
    if not (
        isinstance(path, str) and path.isprintable() and _NOT_A_NAME.isdisjoint(path.split("/"))
    ):
        raise refusal(
            f"{path!r} is not a path inside the tree",
            'write it as a string such as "package/data/table.json", without a leading "/" or ".."',
        )
    for name in path.lower().split("/"):
        if is_foreign(PurePosixPath(name)) or name.endswith(STAGED_SUFFIX):
            raise refusal(f"{path!r} belongs to git or to patchkit", "leave that file out")
        if len(os.fsencode(name)) > _LONGEST_NAME:
            raise refusal(f"a name in {path!r} is too long", f"keep it to {_LONGEST_NAME} bytes")


@dataclass(frozen=True)
class AddFile(FileEdit):
    """Add a file of any kind, and its folders. `source` is a file's path, or the exact content."""

    source: Path | str | bytes
    _: KW_ONLY
    executable: bool = False

    def validate(self) -> None:
        if not isinstance(self.source, Path | str | bytes):
            raise refusal(f"{self.path} has no content", "give it a Path, a string or bytes")
        self.content()

    def describe(self) -> str:
        return f"add {self.path}"

    def content(self) -> bytes:
        if isinstance(self.source, Path):
            return self.source.read_bytes()
        return _encoded(self.source) if isinstance(self.source, str) else self.source


@dataclass(frozen=True)
class AddModule(Edit):
    """Add a module, and its folders. `source` is a file's path, or the code itself.

    A new folder gets no `__init__.py`. Add one with `AddModule("pkg.new.__init__", "")`.
    """

    source: Path | str | bytes

    def validate(self) -> None:
        if self.where.names or "." not in self.where.module:
            raise refusal(f"{self.address!r} is not a module's name", "write it as package.module")
        require_plain(f"{self.address.replace('.', '/')}.py")
        self.content()

    def describe(self) -> str:
        return "add the module"

    def content(self) -> bytes:
        return read_script(self.source)


@dataclass(frozen=True)
class MoveFile(FileEdit):
    """Move or rename a file. Later edits use its new path."""

    to: str

    def validate(self) -> None:
        require_plain(self.to)
        if self.to == self.path:
            raise refusal(f"{self.path} is moved to itself", "give it another path")

    def describe(self) -> str:
        return f"move {self.path} to {self.to}"


@dataclass(frozen=True)
class RemoveFile(FileEdit):
    """Remove a file. The edit is refused unless the file's content has this SHA-256 hash."""

    sha256: str

    def validate(self) -> None:
        if not (isinstance(self.sha256, str) and re.fullmatch("[0-9a-f]{64}", self.sha256)):
            raise refusal(
                f"{self.sha256!r} is not a SHA-256", f"use the output of `sha256sum {self.path}`"
            )

    def describe(self) -> str:
        return f"remove {self.path}"


@dataclass(frozen=True)
class SetExecutable(FileEdit):
    """Make a file executable, or with `executable=False` no longer so."""

    _: KW_ONLY
    executable: bool = True

    def validate(self) -> None:
        if not isinstance(self.executable, bool):
            raise refusal(f"`executable` is {self.executable!r}", "give it True or False")

    def describe(self) -> str:
        return f"make {self.path} {'executable' if self.executable else 'non-executable'}"


@dataclass(frozen=True)
class ReplaceText(FileEdit):
    """Replace text that occurs exactly once in a file. Include enough context to make it unique.

    A newline matches the file's own line ending, unless `old` or `new` has a carriage return.
    `under` lists headings that the text must be under, such as its function or its section.
    """

    old: str
    new: str
    _: KW_ONLY
    under: Sequence[str] = ()

    def validate(self) -> None:
        if not (isinstance(self.old, str) and isinstance(self.new, str)) or self.old == self.new:
            raise refusal(
                f"nothing is replaced in {self.path}",
                "pass two different strings as `old` and `new`",
            )
        headers_given(self.under)

    def describe(self) -> str:
        old, new = self.old.splitlines(), self.new.splitlines()
        added = [line for line in new if line.strip() and line not in old]
        removed = [line for line in old if line.strip() and line not in new]
        if added and not removed:
            return f"add the text {shorten(added[0])}"
        return f"{'replace' if added else 'remove'} the text {shorten((removed or [self.old])[0])}"

    def replaced(self, content: bytes) -> bytes | None:
        """The new content, or None if the change is already there. Raises `Mismatch`."""
        found = self._find(self.old, content)
        for done in self._results(content):
            # `new` may contain `old`.
            is_only_inside = all(done.start <= old.start and old.stop <= done.stop for old in found)
            if is_only_inside and self._is_proof(done, content):
                return None
        if len(found) != 1:
            raise self._ambiguous(found, content) if found else self._missing(content)
        start, stop = found[0].start, found[0].stop
        return b"".join([content[:start], self._rewritten(content, start, stop), content[stop:]])

    def looks_done(self, content: bytes) -> bool:
        """Whether the file looks as if the edit was made. This is a hint, and not proof."""
        return not self._find(self.old, content) and bool(not self.new or self._results(content))

    @property
    def _has_own_line_endings(self) -> bool:
        return "\r" in self.old + self.new

    def _find(self, text: str, content: bytes) -> list[range]:
        places = self._find_anywhere(text, content)
        return [place for place in places if self._is_under(content, place.start)]

    def _is_under(self, content: bytes, start: int) -> bool:
        if not self.under:
            return True
        above = iter(self.headings_at(at_newlines(content), content.count(b"\n", 0, start)))
        return all(heading in above for heading in headers_given(self.under))

    def headings_at(self, lines: Sequence[bytes], start: int) -> list[str]:
        """The headings above the first changed line, if the text begins at `lines[start]`."""
        old, new = (at_newlines(_encoded(text)) for text in (self.old, self.new))
        change = hunks(old, new)[0]
        changed = [*old[change.old.start : change.old.stop], *new[change.new.start :]]
        found = headings(lines, start + change.old.start, first_indentation(changed))
        return [heading.decode(errors="surrogateescape") for heading in found]

    def _find_anywhere(self, text: str, content: bytes) -> list[range]:
        """The offsets of each occurrence, under any headings. Overlapping ones count too."""
        wanted, found, start = _encoded(text), [], -1
        if b"\r" in content and not self._has_own_line_endings:
            pattern = re.compile(_ANY_NEWLINE.join(map(re.escape, wanted.split(b"\n"))))
            while start < len(content) and (match := pattern.search(content, start + 1)):
                found.append(range(start := match.start(), match.end()))
        else:
            while (start := content.find(wanted, start + 1)) >= 0:
                found.append(range(start, start + len(wanted)))
        return found

    def _results(self, content: bytes) -> list[range]:
        """The place of the new text, if it occurs exactly once."""
        if content and not self.new:
            return []  # an empty text occurs at every offset
        found = self._find(self.new, content)
        return found if len(found) == 1 else []

    def _is_proof(self, done: range, content: bytes) -> bool:
        """Whether finding the new text shows that the edit was made.

        After a removal, `new` is only context that was there before too. That shows nothing, unless
        it is now at the start or the end of the file.
        """
        if self.new not in self.old:
            return True
        head, _, tail = self.old.partition(self.new)
        return (not head or done.start == 0) and (not tail or done.stop == len(content))

    def _rewritten(self, content: bytes, start: int, stop: int) -> bytes:
        """The new text, in which the context keeps the line endings that it has."""
        if self._has_own_line_endings:
            return _encoded(self.new)
        line_end = content.find(b"\n", start)
        line_end = content.rfind(b"\n") if line_end < 0 else line_end
        ending = b"\r\n" if content.endswith(b"\r\n", 0, line_end + 1) else b"\n"
        lines, old, new = (
            text.splitlines(keepends=True)
            for text in (content[start:stop], _encoded(self.old), _encoded(self.new))
        )
        for hunk in reversed(hunks(old, new)):
            lines[hunk.old.start : hunk.old.stop] = [
                new[index].replace(b"\n", ending) for index in hunk.new
            ]
        return b"".join(lines)

    def _missing(self, content: bytes) -> Mismatch:
        if elsewhere := self._find_anywhere(self.old, content):
            return Mismatch(
                "the text is not under the headings that the edit was made under",
                f"expected: {describe_headers(headers_given(self.under))}",
                line=content.count(b"\n", 0, elsewhere[0].start) + 1,
            )
        text = content.decode(errors="replace")
        wanted = [line for line in self.old.splitlines() if line.strip()]
        sought = next((line for line in wanted if line not in text), self.old)
        lines = enumerate(text.split("\n"), 1)
        return missing(
            sought, "the file", ((line, number) for number, line in lines if line.strip())
        )

    def _ambiguous(self, found: list[range], content: bytes) -> Mismatch:
        lines = [content.count(b"\n", 0, place.start) + 1 for place in found[:_MAX_LINES_SHOWN]]
        more = ", ..." if len(found) > len(lines) else ""
        return Mismatch(
            f"the text occurs in {len(found)} places in the file",
            f"sought: {shorten(self.old)}",
            f"found: lines {', '.join(map(str, lines))}{more}",
            line=lines[0],
            next_step="add more of the surrounding text to both `old` and `new`",
        )


def read_script(source: Path | str | bytes) -> bytes:
    """Read code that a patch gives as a file, as an indented string, or as exact bytes."""
    if isinstance(source, Path):
        return source.read_bytes()
    if isinstance(source, bytes):
        return source
    return textwrap.dedent(source).lstrip("\n").encode()


def _encoded(text: str) -> bytes:
    """Encode as UTF-8. A lone surrogate stands for a byte of another encoding."""
    return text.encode(errors="surrogateescape")
