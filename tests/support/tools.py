"""Programs that the tests need, installed from conda-forge into the checkout's ignored cache.

It needs neither root nor conda. Run as a script, it installs the environments named.
"""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"
TOOLS = (CACHE / "tools").resolve()  # worktrees may share it through a link
SEARCH_PATH = f"{os.defpath}:{TOOLS}/programs/bin"
"""The tests' PATH: the system's programs, and then those that it may lack."""
ENVIRONMENTS = {
    # git has reftables from 2.45 on.
    "programs": ["git>=2.45", "micromamba", "nss_wrapper", "openssh>=9.8", "openssl", "zsh"],
    "python3.10": ["python=3.10", "pip", "setuptools", "wheel"],
    "python3.12": ["python=3.12"],
    "actionlint": ["actionlint", "shellcheck"],
    "compiler": ["gxx=13"],  # vLLM's CPU kernels need gcc 12.3 or later
}


def program(name):
    """The path of `git`, `micromamba`, `ssh`, `sshd`, `openssl` or `zsh`."""
    return environment("programs") / "bin" / name


def python(version):
    """The path of Python 3.10 or 3.12, which has no patchkit."""
    return environment(f"python{version}") / "bin" / "python"


def environment(name):
    """Return an environment's folder, installing it on first use. Tests must not change it."""
    prefix = TOOLS / name
    TOOLS.mkdir(parents=True, exist_ok=True)
    stamp, packages = prefix / "built-from", "\n".join(ENVIRONMENTS[name])
    with open(TOOLS / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Programs have their own prefix compiled in, so a checkout that has moved needs new ones.
        if not stamp.exists() or stamp.read_text() != f"{prefix}\n{packages}":
            print(f"Setting up {prefix} ...", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            # rattler's threads can crash a Python that shuts down, which a forked one skips.
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                pool.submit(_install, ENVIRONMENTS[name], prefix).result()
            stamp.write_text(f"{prefix}\n{packages}")
    return prefix


def _install(packages, prefix):
    asyncio.run(_solve_and_install(packages, prefix))


async def _solve_and_install(packages, prefix):
    import rattler

    downloads = TOOLS / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        environment(name)
