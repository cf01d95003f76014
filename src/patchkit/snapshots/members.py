"""Reading a wheel's members within limits: a few bytes of a zip can unpack to any size."""

import zipfile

MOST_BYTES = 2**30
MOST_MEMBER_BYTES = 64 * 2**20


class TooLarge(Exception):
    """Or of a size that cannot be known before it is unpacked."""


def require_small(archive: zipfile.ZipFile, names: set[str]) -> None:
    members = [it for it in archive.infolist() if it.filename in names]
    if sum(it.file_size for it in members) > MOST_BYTES:
        raise TooLarge(f"its files unpack to more than {MOST_BYTES // 2**20} MiB")


def read(archive: zipfile.ZipFile, name: str) -> bytes:
    """`ZipFile.read` would unpack all that is there, whatever size the member claims."""
    member = archive.getinfo(name)
    if member.file_size > MOST_MEMBER_BYTES:
        raise TooLarge(f"{name} unpacks to more than {MOST_MEMBER_BYTES // 2**20} MiB")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise TooLarge(f"{name} is packed with a method other than deflate")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)
