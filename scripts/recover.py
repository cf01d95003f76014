"""Undoes an interrupted run and then every patch, using only the standard library.

Usage: python3 recover.py ROOT STATE_FOLDER (see docs/safety.md#recovering-by-hand).
"""

import hashlib
import json
import sys
from pathlib import Path

root, state = map(Path, sys.argv[1:])


def load(name):
    return json.loads((state / name).read_text()) if (state / name).exists() else {}


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else None


def put_back(path, old, new, mode):
    file = root / path if path else state / "state.json"
    (staged := file.with_name(f".{file.name}.patchkit-new")).unlink(missing_ok=True)
    if sha256(file) not in (old, new):
        print("left alone:", path)
    elif sha256(file) != old and old is None:
        file.unlink()
    elif sha256(file) != old:
        backup = state / "backups" / old
        if sha256(backup) != old:
            sys.exit(f"{backup} is damaged")
        file.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(backup.read_bytes())
        staged.chmod((mode or file.stat().st_mode) & 0o777)
        staged.replace(file)  # never in place: the file may be a link into uv's cache
    for cached in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
        cached.unlink()


journal = load("journal.json")
for entry in journal.get("files", []):
    put_back(entry["path"], entry["old"], entry["new"], entry["access"][0])
ledger = load("state.json")
for patch in reversed(ledger.get("patches", [])):
    for path, entry in patch["files"].items():
        put_back(path, entry["before"], entry["after"], entry.get("mode"))
for made in sorted({*journal.get("folders", []), *ledger.get("folders", [])}, reverse=True):
    for folder in (root / made / "__pycache__", root / made):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
