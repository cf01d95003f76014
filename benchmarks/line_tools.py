"""Porting one file's change to a later release with line-based tools, for comparison."""

import shutil
import subprocess
import tempfile
from pathlib import Path

MERGE = "git merge-file"


def carried(base: bytes, changed: bytes, target: bytes | None) -> dict[str, bytes | None]:
    """Return each tool's result, or None if it fails. wiggle is included if it is installed."""
    tools = ["git apply", "GNU patch", MERGE]
    if shutil.which("wiggle"):
        tools.append("then wiggle")
    if target is None:
        return dict.fromkeys(tools)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "base").write_bytes(base)
        (folder / "changed").write_bytes(changed)
        labels = ["--label=a/file", "--label=b/file"]
        diff = subprocess.run(
            ["diff", "-u", *labels, "base", "changed"], cwd=folder, stdout=subprocess.PIPE
        )

        def run(*command: str, start: bytes = target) -> bytes | None:
            (folder / "file").write_bytes(start)
            done = subprocess.run(command, input=diff.stdout, cwd=folder, capture_output=True)
            return None if done.returncode else (folder / "file").read_bytes()

        results = [
            run("git", "apply"),
            run("patch", "-p1", "--force", "--no-backup-if-mismatch"),
            merged := run("git", "merge-file", "--diff3", "file", "base", "changed"),
        ]
        conflicts = (folder / "file").read_bytes()
        if len(tools) > len(results):
            results.append(merged or run("wiggle", "--replace", "file", start=conflicts))
        return dict(zip(tools, results, strict=True))


def merged(base: bytes, changed: bytes, target: bytes) -> bytes | None:
    """Return the result of `git merge-file`, or None on a conflict."""
    done = _merge_file(base, changed, target)
    return None if done.returncode else done.stdout


def merge_conflicts(base: bytes, changed: bytes, target: bytes) -> int:
    return _merge_file(base, changed, target).stdout.count(b"<<<<<<< target\n")


def _merge_file(base: bytes, changed: bytes, target: bytes) -> subprocess.CompletedProcess[bytes]:
    with tempfile.TemporaryDirectory() as name:
        files = {"target": target, "base": base, "changed": changed}
        for file, content in files.items():
            (Path(name) / file).write_bytes(content)
        return subprocess.run(["git", "merge-file", "-p", *files], cwd=name, capture_output=True)
