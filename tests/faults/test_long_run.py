"""Two hundred epochs of captions that never repeat, logged to W&B, in a process that does nothing else."""

import gc
import multiprocessing
import os
import random
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lightning
import pytest
import wandb
from lightning.pytorch.loggers import WandbLogger

from capmetrics_lightning import CaptionEvaluator, CIDErDReward
from tests.callbacks.scripted import Scripted, loader, make_trainer

EPOCHS, CLIPS = 200, 3000
WORDS = [first + second for first in ("ba", "do", "ki", "lu", "me", "so") for second in "bdfgklmnprstvz"]


def sentence(chance):
    return " ".join(chance.choices(WORDS, k=10))


class NeverRepeats(Scripted):
    def __init__(self, references):
        super().__init__()
        self.chance, self.reward = random.Random(1), CIDErDReward(references)

    def caption(self, batch):
        return [sentence(self.chance) for _ in batch["ids"]]

    def training_step(self, batch, batch_idx):
        rewards = self.reward([[caption] for caption in self.caption(batch)], batch["ids"])
        return super().training_step(batch, batch_idx) * rewards.mean()


class Gauge(lightning.Callback):
    def __init__(self):
        self.readings = []

    def on_train_epoch_end(self, trainer, module):
        if (trainer.current_epoch + 1) % 10 == 0:
            gc.collect()
            megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
            self.readings.append((megabytes, len(list(Path("/proc/self/fd").iterdir())), threading.active_count()))


def train(folder):
    chance, gauge = random.Random(0), Gauge()
    references = {f"clip{number}": [sentence(chance) for _ in range(3)] for number in range(CLIPS)}
    clips = loader([{"ids": name} for name in references], batch_size=500)
    logger = WandbLogger(save_dir=folder, offline=True)
    trainer = make_trainer(folder, CaptionEvaluator(references), gauge, max_epochs=EPOCHS, logger=logger)
    trainer.fit(NeverRepeats(references), clips, clips)
    wandb.finish()
    return gauge.readings


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_files_and_threads_stay_flat(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        megabytes, files, threads = zip(*pool.submit(train, tmp_path).result(), strict=True)
    print("MiB after every tenth epoch:", [round(reading) for reading in megabytes])
    assert len(megabytes) == EPOCHS // 10
    # The cache of tokenized text may take 128 MiB. It and the table of followed clips are full by epoch 130.
    assert max(megabytes) - megabytes[0] < 128 + 32
    assert max(megabytes[13:]) - megabytes[12] < 10
    assert max(files) <= files[0] + 2
    assert max(threads) <= threads[0] + 1
