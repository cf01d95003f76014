"""Telling the files that must not be copied into a patch, which people share and commit."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

_NAMES = (
    *(".env", ".env[._-]*", "*.env", ".envrc", ".flaskenv"),
    *(
        ".netrc",
        "_netrc",
        ".pypirc",
        ".npmrc",
        ".pgpass",
        ".htpasswd",
        ".git-credentials",
        ".s3cfg",
    ),
    *(".ssh", ".aws", ".azure", ".docker", ".gnupg", ".kube", "kubeconfig", ".*_history"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.key", "*.p12", "*.pfx", "*.jks", "*.keytab"),
)
_TEMPLATES = (".example", ".sample", ".template")
_SECRET_STEM = re.compile(r"\.?(?:credentials|secrets?|passwords?|(?:hf[_-])?token|api[_-]?keys?)")
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)+[A-Za-z0-9+/]{4}")
_TOKEN = re.compile(rb"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA)[\w-]{16}")
_READ_BYTES = 2**20
_SHARED = 0o044


def has_private_name(path: str) -> bool:
    file = PurePosixPath(path.lower())
    if file.suffix in _TEMPLATES:
        return False
    return any(fnmatchcase(part, name) for part in file.parts for name in _NAMES)


def why_private(file: Path, package: Path) -> str | None:
    """For a new file, of which upstream has published no version."""
    if _is_closed(file, package):
        return "private: other users cannot read it; `chmod go+r` takes it in"
    is_code = file.suffix == ".py"
    if not is_code and _SECRET_STEM.fullmatch(file.stem.lower()):
        return "private: named like a file of secrets"
    with file.open("rb") as stream:
        start = stream.read(_READ_BYTES)
    if _PRIVATE_KEY.search(start) or (not is_code and _TOKEN.search(start)):
        return "private: it holds a key or a token"
    return None


def _is_closed(file: Path, package: Path) -> bool:
    """Whether it is less readable than the package, and than the umask makes any new file."""
    umask = os.umask(0o077)
    os.umask(umask)
    usual = package.stat().st_mode & _SHARED & ~umask
    folders = [folder for folder in file.parents if package in folder.parents]
    return any(usual & ~path.stat().st_mode for path in (file, *folders))
