"""Unpacking a wheel file, and writing a copy of it with some files changed.

Members are streamed, so memory does not grow with the wheel. Unchanged ones are copied without
being compressed again, which would take minutes for a wheel full of kernels.
"""

import copy
import csv
import hashlib
import io
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Progress, Step
from patchkit.host.tree.distribution import format_record_hash, record_hash

MAX_UNPACKED_BYTES = 16 * 2**30

_CHUNK_BYTES = 2**20
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_HAS_DATA_DESCRIPTOR = 0x08
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_RECORD_FILES = ("RECORD", "RECORD.jws", "RECORD.p7s")  # the signatures would no longer match


class NewFile(NamedTuple):
    content: bytes
    mode: int


class WheelFile:
    """An open wheel. Call `unpack` before `write_copy`: it computes the hashes for RECORD."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, version: Version) -> None:
        self.path, self.version = path, version
        self._archive = archive
        self._members = [member for member in archive.infolist() if not member.is_dir()]
        self._hashes: dict[str, str] = {}
        self._check_members()
        self._dist_info = self._find_dist_info()

    def unpack(self, folder: Path, progress: Progress) -> None:
        """Unpack all the files, as an installer would into site-packages."""
        done, total = 0, sum(member.file_size for member in self._members)
        for member in self._members:
            file, digest = folder / member.filename, hashlib.sha256()
            file.parent.mkdir(parents=True, exist_ok=True)
            with self._archive.open(member) as source, file.open("wb") as destination:
                while chunk := source.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    done += destination.write(chunk)
                    progress(Step(f"unpacking {self.path.name}", done, total))
            file.chmod(0o755 if member.external_attr >> 16 & stat.S_IXUSR else 0o644)
            self._hashes[member.filename] = format_record_hash(digest.digest())

    def name_for(self, version: Version) -> str:
        """The wheel's file name, with another version."""
        distribution, _, tags = self.path.name.split("-", 2)
        return f"{distribution}-{version}-{tags}"

    def write_copy(
        self, stream: IO[bytes], version: Version, changes: Mapping[str, NewFile | None]
    ) -> None:
        """Write the wheel as `version`, with a new RECORD. None in `changes` removes a file."""
        metadata = f"{self._dist_info}/METADATA"
        changes = {
            **changes,
            metadata: NewFile(_with_version(self._archive.read(metadata), version), 0o644),
            **{f"{self._dist_info}/{name}": None for name in _RECORD_FILES},
        }
        kept = {
            member.filename: member
            for member in self._members
            if member.filename not in changes and _source_of(member.filename) not in changes
        }
        names = [*kept, *(name for name, new in changes.items() if new)]
        names.sort(key=lambda name: name.startswith(f"{self._dist_info}/"))  # last, by convention
        # Equal patches give equal bytes, so that a lock file's hash survives a rebuild.
        timestamp = self._archive.getinfo(metadata).date_time

        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")
        with zipfile.ZipFile(stream, "w") as output, self.path.open("rb") as source:
            for name in names:
                new_name = self._renamed(name, version)
                if new := changes.get(name):
                    _write_member(output, new_name, new, timestamp)
                    rows.writerow([new_name, record_hash(new.content), len(new.content)])
                else:
                    _copy_member(source, kept[name], output, new_name)
                    rows.writerow([new_name, self._hashes[name], kept[name].file_size])
            record_name = self._renamed(f"{self._dist_info}/RECORD", version)
            rows.writerow([record_name, "", ""])
            record_file = NewFile(record.getvalue().encode(), 0o644)
            _write_member(output, record_name, record_file, timestamp)

    def _renamed(self, name: str, version: Version) -> str:
        """The `.dist-info` and `.data` folders have the version in their names."""
        old_stem = self._dist_info.removesuffix(".dist-info")
        if not name.startswith((f"{old_stem}.dist-info/", f"{old_stem}.data/")):
            return name
        return f"{old_stem.rpartition('-')[0]}-{version}{name.removeprefix(old_stem)}"

    def _check_members(self) -> None:
        seen = set()
        for member in self._members:
            path = PurePosixPath(member.filename)
            if path.is_absolute() or ".." in path.parts:
                raise _invalid(self.path, f"{member.filename} is outside the wheel's folders")
            if path in seen:
                raise _invalid(self.path, f"it has {member.filename} twice")
            seen.add(path)
        if sum(member.file_size for member in self._members) > MAX_UNPACKED_BYTES:
            raise refusal(
                f"the wheel unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB",
                "install it, and use `patchkit apply`",
                place=str(self.path),
            )

    def _find_dist_info(self) -> str:
        folders = [
            match[1]
            for member in self._members
            if (match := re.fullmatch(r"([^/]+\.dist-info)/METADATA", member.filename))
        ]
        if len(folders) != 1:
            raise _invalid(self.path, f"it has {len(folders)} .dist-info folders with METADATA")
        return folders[0]


@contextmanager
def open_wheel(path: Path) -> Iterator[WheelFile]:
    """Open a wheel. A damaged one raises `PatchkitError`, also if that shows only while reading."""
    if not path.is_file() or path.suffix != ".whl":
        raise refusal(
            f"{path} is not a wheel file",
            "give --target a .whl file; `pip download --no-deps vllm==VERSION` gets one",
        )
    try:
        _, version, _, _ = parse_wheel_filename(path.name)
    except InvalidWheelFilename:
        raise refusal(
            f"{path.name} is not a valid name for a wheel",
            "restore its original name, which has its version and its tags",
        ) from None
    try:
        with zipfile.ZipFile(path) as archive:
            yield WheelFile(path, archive, version)
    except _ZIP_ERRORS as error:
        raise _invalid(path, str(error) or "it is cut short") from error


def _invalid(path: Path, reason: str) -> PatchkitError:
    return refusal(f"the wheel is damaged: {reason}", "download it again", place=str(path))


def _with_version(metadata: bytes, version: Version) -> bytes:
    line = f"Version: {version}".encode()
    return re.sub(rb"(?im)^version:[^\r\n]*", line, metadata, count=1)


def _source_of(name: str) -> str:
    """The module that a bytecode file was compiled from. Any other name stays as it is."""
    return re.sub(r"__pycache__/([^/.]+)\.[^/]+\.pyc$", r"\1.py", name)


def _write_member(
    output: zipfile.ZipFile,
    name: str,
    file: NewFile,
    timestamp: tuple[int, int, int, int, int, int],
) -> None:
    member = zipfile.ZipInfo(name, timestamp)
    member.external_attr = (stat.S_IFREG | file.mode) << 16
    output.writestr(member, file.content, zipfile.ZIP_DEFLATED)


def _copy_member(
    source: IO[bytes], original: zipfile.ZipInfo, output: zipfile.ZipFile, name: str
) -> None:
    """Copy a member's compressed bytes. `zipfile` has no call for this."""
    source.seek(original.header_offset)
    source.seek(sum(_LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size))), io.SEEK_CUR)

    assert output.fp is not None
    member = copy.copy(original)
    member.filename, member.extra, member.header_offset = name, b"", output.fp.tell()
    member.flag_bits &= ~_HAS_DATA_DESCRIPTOR  # the sizes are known, and go into the header
    output.fp.write(member.FileHeader())
    for start in range(0, member.compress_size, _CHUNK_BYTES):
        output.fp.write(source.read(min(_CHUNK_BYTES, member.compress_size - start)))
    output.filelist.append(member)
    output.start_dir = output.fp.tell()
