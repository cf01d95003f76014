"""The driver's side of `jobs.py`. Each job runs in its own process group, killed at the end."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path


def run_job(context, work, folder, seconds):
    """Calls `work(job, folder)` in a process of a multiprocessing context, and saves its result."""
    process = context.Process(target=work_on, args=(work, folder))
    process.start()
    deadline = time.monotonic() + seconds
    while process.is_alive() and time.monotonic() < deadline:  # join() waits for its children too
        time.sleep(0.1)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    print("job done", flush=True)


def work_on(work, folder):
    """Does the job in this process, which then ends."""
    os.setsid()
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    job = json.loads((folder / "job.json").read_text())
    os.environ.update(job["environment"])
    (folder / "replies.json").write_text(json.dumps(work(job, folder)))
    os._exit(0)


def repeat_for(seconds, run):
    """The results of calling `run` until this much time has passed."""
    deadline, results = time.monotonic() + seconds, []
    while time.monotonic() < deadline:
        results.append(run())
    return results


def wait_for_turn(job):
    """A timed engine does its imports beside the others, and then waits for the GPU to be free.

    Returns the best threshold that earlier launches have found.
    """
    while not (os.path.exists(job["turn"]) and os.path.getsize(job["turn"])):
        time.sleep(0.05)
    return int(Path(job["turn"]).read_text())
