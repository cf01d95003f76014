"""Running engines from an unpacked archive, several at once, on a GPU or in a rehearsal."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from importlib.metadata import distribution, version
from pathlib import Path

from jobs import SHARED

HERE = Path(__file__).parent
JOB_SECONDS = 260


class Machine:
    def __init__(self, folder, framework, log, is_rehearsal):
        self.folder, self.framework, self.is_rehearsal = folder, framework, is_rehearsal
        self.models = folder / "models"
        self._log, self._jobs, self._running = log, {}, set()
        self._lock, self._job_locks = threading.Lock(), defaultdict(threading.Lock)
        self._environment = self._toolchain() | {
            "HOME": str(folder.parent / "home"),  # the compile caches of every library
            "PYTHONPYCACHEPREFIX": str(folder.parent / "home" / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
            "TQDM_DISABLE": "1",
            "OMP_NUM_THREADS": "1",
        }
        if is_rehearsal:
            self._environment |= {"TRITON_INTERPRET": "1"}
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupted)

    def _toolchain(self):
        """The frameworks link their kernels with -lcudart, which need not be beside nvcc."""
        tools = self.folder / "tools"
        tools.mkdir(exist_ok=True)
        runtime = distribution("nvidia-cuda-runtime")
        library = next(file for file in runtime.files if "libcudart.so" in file.name)
        shutil.copy(runtime.locate_file(library), tools / "libcudart.so")
        if self.is_rehearsal:
            (tools / "nvidia-smi").write_text("#!/bin/sh\necho 81559\n")  # an H100's MiB
            (tools / "nvidia-smi").chmod(0o755)
        path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
        return {"PATH": path, "LIBRARY_PATH": str(tools)}

    @contextmanager
    def gpu(self, *, alone):
        """Several kits can run at once, and must stay off the GPU while one of them is timing."""
        with open(self.folder.parent / "gpu.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield

    def describe(self):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        gpu = (
            "none: a rehearsal" if self.is_rehearsal else subprocess.check_output(query, text=True)
        )
        return {"gpu": gpu.strip(), "torch": version("torch"), "triton": version("triton")}

    def run(self, script, tree, shims, job):
        """The folder of a finished job. One that another thread has started is not done again."""
        key = json.dumps([str(script), tree, job])
        with self._lock:
            folder = self._jobs.setdefault(key, self.folder / "jobs" / str(len(self._jobs)))
            job_lock = self._job_locks[key]
        with job_lock:
            if not folder.exists():
                folder.mkdir(parents=True)
                (folder / "job.json").write_text(json.dumps(job))
                self._execute(script, tree, shims, job, folder)
        return folder

    def _execute(self, script, tree, shims, job, folder):
        path = [HERE / "shim", SHARED / self.framework / "shim", SHARED / "shim"]
        path += [self.folder / tree, self.folder / "libraries"]
        shims = [f"{self.framework}_stand_ins", *shims]
        if self.is_rehearsal:
            shims.insert(0, "fake_cuda")
        environment = os.environ | self._environment | job["environment"]
        environment["PYTHONPATH"] = os.pathsep.join(map(str, path))
        environment["GPU_KIT_SHIMS"] = " ".join(shims)
        with open(folder / "log", "a") as log:
            command = [sys.executable, script, folder]
            process = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
        self._running.add(process)
        while "turn" in job and not os.path.exists(job["turn"]) and process.poll() is None:
            time.sleep(0.1)
        with suppress(subprocess.TimeoutExpired):
            process.wait(JOB_SECONDS * (10 if self.is_rehearsal else 1))
        self._end(process)
        with self._lock, open(self._log, "a") as log:
            print(f"\n==== {tree}:", (folder / "job.json").read_text()[:1500], file=log)
            log.write((folder / "log").read_text(errors="replace"))

    def _end(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()  # it may not have started its process group yet
        process.wait()
        self._running.discard(process)

    def _interrupted(self, number, frame):
        """An engine has a process group of its own, so it would outlive the kit."""
        for process in list(self._running):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        os._exit(128 + number)

    def engines(self, engines_class, release, tree, environment):
        """A suite's `Engines`, whose jobs run here."""
        machine = self

        class Engines(engines_class):
            def do(self, **job):
                job["environment"] = environment | job["environment"]
                return machine.run(self.DRIVER, tree, ["recorder"], job)

        return Engines(sys.executable, release, self.folder / tree, self.models, self.folder)
