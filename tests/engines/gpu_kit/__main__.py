"""spec-disable on a GPU machine that has no package index. docs/gpu-kit.md is the manual."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module
from pathlib import Path

import archives
import throughput

ENGINES = Path(__file__).parents[1]
STEPS = ["tokens", "throughput"]


class Results(dict):
    """Saved at every change, since a run can be cut off."""

    def __init__(self, file, **facts):
        super().__init__(facts)
        self.file, self.started = file, time.monotonic()

    def add(self, step, name, value):
        self.setdefault(step, {})[name] = value
        self.file.write_text(json.dumps(self, indent=1) + "\n")

    def log(self, text):
        print(f"[{time.monotonic() - self.started:3.0f} s] {text}", flush=True)


def check_tokens(machine, suite, results, only):
    """Whether every case passed. They share the GPU, and their references run beside them."""
    cases, references = suite.cases(machine)
    passed = True
    with ThreadPoolExecutor(1 if machine.is_rehearsal else 32) as pool:
        if not machine.is_rehearsal:
            for reference in references:
                pool.submit(reference)
        started = {pool.submit(case): name for name, case in cases.items() if only in name}
        for future in as_completed(started):
            try:
                outcome = future.result()
            except Exception:
                outcome, passed = "FAILED: " + traceback.format_exc()[-1500:], False
            results.add("tokens", started[future], outcome)
            results.log(f"{started[future]}: {outcome}")
    return passed


def start_launches(machine, suite, only, pool):
    """Each does its imports, and then waits for the file that gives it its turn."""
    launches, _ = suite.launches(machine)
    load, waiting = throughput.load_for(machine), {}
    for number, name in enumerate(name for name in launches if only in name):
        turn = machine.folder / f"turn-{number}"
        waiting[name] = turn, pool.submit(launches[name], load | {"turn": str(turn)})
    return waiting


def measure_throughput(machine, suite, results, waiting):
    """Whether every launch started. Each has the GPU to itself, and the default memory settings."""
    _, comparisons = suite.launches(machine)
    load, passed = throughput.load_for(machine), True
    for name, (turn, launch) in waiting.items():
        threshold = throughput.best_threshold(results.get("throughput", {}), load["sizes"])
        turn.write_text(str(threshold))
        folder = launch.result()
        log = (folder / "log").read_text(errors="replace")
        if not (folder / "replies.json").exists():
            results.add("failed", name, log[-1500:])
            results.log(f"{name}: FAILED: {log[-1500:]}")
            passed = False
            continue
        results.add("memory", name, suite.memory_in(log))
        for state, sizes in json.loads((folder / "replies.json").read_text()).items():
            rates = {
                size: [
                    throughput.steady_rate(run, int(size), load["output_tokens"]) for run in runs
                ]
                for size, runs in sizes.items()
            }
            results.add("throughput", f"{name}, {state}" if state else name, rates)
        results.log(f"{name}: measured; {results['memory'][name]}")
    for names in comparisons:
        if all(name in results.get("memory", {}) for name in names):
            results.log(throughput.table(results["throughput"], *names))
    return passed


def run(name, arguments):
    framework = name.partition("-")[0]
    os.environ["ON_A_GPU"] = "1"
    sys.path += map(str, [ENGINES / framework, ENGINES, ENGINES.parents[1] / "src"])
    from machine import Machine

    suite = import_module("on_gpu")
    is_rehearsal = arguments.command == "rehearse"
    out = arguments.out or archives.CACHE / ("rehearsals" if is_rehearsal else "results")
    out.mkdir(parents=True, exist_ok=True)
    folder = archives.CACHE / name  # always the same, so that compiled kernels are found again
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    log = out / f"{name}.log"
    log.write_text("")
    machine = Machine(folder, framework, log, is_rehearsal)
    results = Results(out / f"{name}.json", release=name, **machine.describe())
    with ThreadPoolExecutor() as pool:
        unpacked = pool.submit(archives.unpack, name, folder)
        for script in [ENGINES / "make_models.py", *suite.MODEL_SCRIPTS]:
            subprocess.run([sys.executable, script, machine.models], check=True)
        unpacked.result()
    throughput.write_models(machine)
    results.log(f"{name} on {results['gpu']}")
    steps, outcomes = [arguments.step] if arguments.step else STEPS, []
    with ThreadPoolExecutor(8) as pool:
        if "throughput" in steps:
            waiting = start_launches(machine, suite, arguments.only, pool)
        if "tokens" in steps:
            with machine.gpu(alone=False):
                outcomes.append(check_tokens(machine, suite, results, arguments.only))
        if "throughput" in steps:
            with machine.gpu(alone=True):
                outcomes.append(measure_throughput(machine, suite, results, waiting))
    print(f"{'Passed' if all(outcomes) else 'FAILED'}: see {results.file} and {log}")
    return all(outcomes)


def main():
    parser = argparse.ArgumentParser("scripts/gpu-kit", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    kits = list(archives.LIBRARIES)
    build = commands.add_parser("build", help="write archives to .cache/gpu-kit")
    build.add_argument("kit", nargs="?", choices=kits, help="default: all")
    for command, help in {"run": "run an archive", "rehearse": "run one on a CPU"}.items():
        runner = commands.add_parser(command, help=help)
        runner.add_argument("kit", choices=kits)
        runner.add_argument("--step", choices=STEPS, help="default: both")
        runner.add_argument("--only", default="", help="cases and launches with this in the name")
        runner.add_argument("--out", type=Path, help="the folder for the results and the log")
    arguments = parser.parse_args()
    if arguments.command != "build":
        sys.exit(not run(arguments.kit, arguments))
    for name in [arguments.kit] if arguments.kit else kits:
        archives.build(name)


main()
