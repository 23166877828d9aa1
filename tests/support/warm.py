"""New processes that need not import torch and Lightning again, which takes ten seconds and most of a gigabyte.

They are forks of a server that has imported the libraries and run nothing. Tests of what a new interpreter imports,
and of launchers that start one, use ``subprocess``.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]

if "forkserver" in multiprocessing.get_all_start_methods():
    CONTEXT = multiprocessing.get_context("forkserver")
    # The server does not get this process's sys.path.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    CONTEXT.set_forkserver_preload(["tests.support.preloaded"])
else:
    CONTEXT = multiprocessing.get_context("spawn")


def adopt(environment):
    """Replace the environment, which is the one that the server started with."""
    os.environ.clear()
    os.environ.update(environment)


def run_script(path, *arguments, folder, environment=None, timeout=400):
    """Do what ``subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True)`` does."""
    argv, environment = list(map(str, (path, *arguments))), dict(os.environ if environment is None else environment)
    if CONTEXT.get_start_method() == "spawn":
        options = {"capture_output": True, "encoding": "utf-8", "timeout": timeout}
        return subprocess.run([sys.executable, *argv], cwd=folder, env=environment, check=False, **options)
    readers, writers = zip(*(CONTEXT.Pipe(duplex=False) for _ in range(2)), strict=True)
    process = CONTEXT.Process(target=_as_main, args=(argv, folder, environment, writers))
    process.start()
    for writer in writers:
        writer.close()
    with ThreadPoolExecutor(2) as pool:
        streams = pool.map(_read, readers)
        try:
            process.join(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(argv, process.exitcode, *streams)


def _read(pipe):
    with pipe, open(pipe.fileno(), encoding="utf-8", closefd=False) as stream:
        return stream.read()


def _as_main(argv, folder, environment, pipes):
    for descriptor, pipe in enumerate(pipes, 1):
        os.dup2(pipe.fileno(), descriptor)
        pipe.close()
    adopt(environment)
    os.chdir(folder)
    sys.argv = argv
    sys.path.insert(0, str(Path(argv[0]).parent))
    try:
        runpy.run_path(argv[0], run_name="__main__")
    finally:
        # multiprocessing skips the exit handlers, in which W&B writes out its runs.
        if wandb := sys.modules.get("wandb"):
            wandb.teardown()
