"""hosts: `apply` on one host and on four, through an sshd on 127.0.0.1."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import patchkit
from benchmarks import cases
from benchmarks.measure import PATCHKIT, Samples, from_tests, goal
from benchmarks.recipe import PATCH
from patchkit.remote.connection import Connection

HOSTS = ("box", "two", "three", "four")
ROUNDS = 5


def round_trips(folder: Path) -> None:
    print(f"\n{'a remote apply':36}{'files':>6}{'round trips':>12}{'moved':>10}")
    for case in (
        cases.edits(1, folder),
        cases.edits(500, folder),
        cases.catalogue(cases.OLD_SGLANG, folder),
    ):
        result = patchkit.apply(case.patches, target=case.tree, host="box", verify="static")
        host = result.tree.host
        assert isinstance(host, Connection)
        moved = f"{host.bytes_moved / 1024:.0f} KiB"
        print(f"{case.title:36}{len(result.files):6}{host.round_trips:12}{moved:>10}")
        patchkit.revert(host="box")


def parallel_hosts(machines: Any, folder: Path) -> None:
    samples, tree = Samples(folder), cases.unpacked(cases.OLD_SGLANG, folder)
    for name in HOSTS:
        shutil.copytree(tree, machines.home(name) / "tree", copy_function=os.link)
    places = {
        "here": [f"--target={tree}"],
        "one host": ["--target=tree", "--host=box"],
        "four hosts": ["--target=tree", *(f"--host={host}" for host in HOSTS)],
    }
    for _ in range(ROUNDS):
        for name, place in places.items():
            samples.measure(f"apply, {name}", PATCHKIT, "apply", PATCH, "--verify=static", *place)
            samples.measure(f"status, {name}", PATCHKIT, "status", *place)
            samples.measure(f"revert, {name}", PATCHKIT, "revert", *place)
    cores = len(os.sched_getaffinity(0))
    samples.report(f"{PATCH}, with the hosts on this machine's {cores} cores", "apply, one host")
    ratio = samples.seconds("apply, four hosts") / samples.seconds("apply, one host")
    goal("four hosts, times one", ratio, at_most=2)


if __name__ == "__main__":
    serving = from_tests("support/sshd.py")["serving"]
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch)) as started:
        os.environ["PATCHKIT_SSH"] = started.client
        round_trips(Path(scratch))
        parallel_hosts(started, Path(scratch))
