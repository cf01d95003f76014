"""apply.py [ROUNDS]: patchkit against a whole-file codemod on sglang 0.5.9, as whole processes."""

import ast
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from pathlib import Path

from patchkit.progress import silent
from patchkit.snapshots.download import wheel
from patchkit.snapshots.lock import pin

PATCHKIT = Path(sys.executable).with_name("patchkit")
PEERS = ("usual", "bare")
CODEMOD = Path(__file__).with_name("codemod.py")
LIBRARY = (
    "import sys, patchkit; patchkit.apply('spec-disable', target=sys.argv[1], verify='static')"
)
# A child's peak memory starts at its parent's, so a small process launches and measures.
MEASURE = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def main(rounds: int, folder: Path) -> None:
    ours, theirs = folder / "ours", folder / "theirs"
    with zipfile.ZipFile(wheel(pin("sglang", "0.5.9"), silent)) as archive:
        archive.extractall(ours)
        archive.extractall(theirs)
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed patchkit has its bytecode
    os.sync()
    samples: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def measure(name: str, *command: str | Path) -> None:
        seconds, mebibytes = subprocess.check_output(
            [sys.executable, "-c", MEASURE, *command]
        ).split()
        samples[name].append((float(seconds), float(mebibytes)))

    pristine = {file: file.read_bytes() for file in theirs.rglob("*.py")}
    for _ in range(rounds):
        apply = ("apply", "spec-disable", "--verify", "static", "--target")
        measure("apply --verify static", PATCHKIT, *apply, ours)
        for style in PEERS:
            measure(f"{style} codemod", sys.executable, CODEMOD, style, theirs)
            for file, content in pristine.items():
                twin, result = (ours / file.relative_to(theirs)).read_bytes(), file.read_bytes()
                if twin != result and ast.dump(ast.parse(twin)) != ast.dump(ast.parse(result)):
                    sys.exit(f"the two tools disagree on {file}")
                if result != content:
                    file.write_bytes(content)
        measure("status", PATCHKIT, "status")
        measure("revert", PATCHKIT, "revert")
        measure("the same apply, as a library", sys.executable, "-c", LIBRARY, ours)
        subprocess.run([PATCHKIT, "revert"], check=True, stdout=subprocess.DEVNULL)
        measure("python -c 'import typer'", sys.executable, "-c", "import typer")

    medians = {name: statistics.median(it for it, _ in runs) for name, runs in samples.items()}
    print(f"{time.strftime('%F')}, Python {sys.version.split()[0]}, median of {rounds}")
    for name, runs in samples.items():
        ratios = (f"  {medians[f'{it} codemod'] / medians[name]:.1f}x {it}" for it in PEERS)
        versus = "".join(ratios) if "apply" in name else ""
        print(f"{name:30}{medians[name]:6.2f} s{max(it for _, it in runs):5.0f} MiB{versus}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 11, Path(scratch))
