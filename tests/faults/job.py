"""A training job in a process of its own, so that it can be killed and starved. Its passes go to standard output."""

import argparse
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint

from capmetrics_lightning import CaptionEvaluator
from tests.callbacks.scripted import METRICS, REFERENCES, Scripted, loader, make_trainer
from tests.support.warm import run_script

ROOT = Path(__file__).parents[2]
MARK = "PASS "


def run_job(folder, *options, status=0, **variables):
    """Return what ``finish_job`` does, for a job that needs no launcher."""
    return _results(run_script(__file__, *options, folder=folder, environment={**os.environ, **variables}), status)


def start_job(folder, *options, launcher=(sys.executable,), **variables):
    command = [*launcher, "-m", "tests.faults.job", *map(str, options)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1", **variables}
    return subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    )


def finish_job(job, status=0):
    """Return what each scored pass printed, and the job's standard error."""
    try:
        output, errors = job.communicate(timeout=400)
    finally:
        job.kill()
    return _results(subprocess.CompletedProcess(job.args, job.returncode, output, errors), status)


def _results(job, status):
    assert job.returncode == status, job.stderr[-4000:]
    lines = job.stdout.splitlines()
    return [json.loads(line.removeprefix(MARK)) for line in lines if line.startswith(MARK)], job.stderr


class Printer(lightning.Callback):
    def __init__(self, evaluator):
        self.evaluator = evaluator

    def on_validation_end(self, trainer, module):
        best = self.evaluator.state_dict()["best"]["val/cider_d"]
        place = {"epoch": trainer.current_epoch, "node": trainer.node_rank, "ranks": trainer.world_size}
        print(MARK + json.dumps({**place, "corpus": self.evaluator.last_report.corpus, "best": best}), flush=True)


class Killer(lightning.Callback):
    def __init__(self, epoch):
        self.epoch = epoch

    def on_validation_batch_start(self, trainer, module, batch, batch_idx):
        if (trainer.current_epoch, batch_idx) == (self.epoch, 2):
            os.kill(os.getpid(), signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--meteor", action="store_true")
    parser.add_argument("--checkpoint", action="store_true")
    parser.add_argument("--kill-in-epoch", type=int)
    parser.add_argument("--largest-file", type=int)
    options = parser.parse_args()
    if options.largest_file is not None:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (options.largest_file, options.largest_file))
    evaluator = CaptionEvaluator(REFERENCES, METRICS + ["meteor"] * options.meteor)
    callbacks = [evaluator, Printer(evaluator), Killer(options.kill_in_epoch)]
    callbacks += [ModelCheckpoint(".", filename="latest", enable_version_counter=False)] * options.checkpoint
    nodes = {"strategy": "ddp", "devices": 1, "num_nodes": options.nodes} if options.nodes > 1 else {}
    trainer = make_trainer(".", *callbacks, max_epochs=options.epochs, num_sanity_val_steps=0, **nodes)
    resumed = "latest.ckpt" if Path("latest.ckpt").exists() else None
    trainer.fit(Scripted(perfect_epochs=[0]), loader(), loader(batch_size=2), ckpt_path=resumed)


if __name__ == "__main__":
    main()
