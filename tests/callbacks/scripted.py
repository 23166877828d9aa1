"""A model whose captions are written in its batches, and Trainers to run it quietly."""

import lightning.pytorch
import pytorch_lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader

from capmetrics_lightning import collate_captions, evaluate
from tests.support.samples import make_samples, predictions_and_references

METRICS = ["bleu", "rouge_l", "cider_d"]
SAMPLES = [{key: sample[key] for key in ("ids", "captions", "references")} for sample in make_samples()]
REFERENCES = predictions_and_references(SAMPLES)[1]
PERFECT = [{**sample, "captions": sample["references"][0]} for sample in SAMPLES]


def expected_report(samples=SAMPLES):
    return evaluate(*predictions_and_references(samples), METRICS)


class Script:
    """Gives each sample's first reference in the ``perfect_epochs``, and otherwise its scripted caption."""

    def __init__(self, perfect_epochs=()):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.perfect_epochs = perfect_epochs

    def caption(self, batch):
        if self.current_epoch in self.perfect_epochs:
            return [references[0] for references in batch["references"]]
        return batch["captions"]

    def training_step(self, batch, batch_idx):
        return self.layer(self.layer.weight.new_ones(1)).sum()

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        return {"ids": batch["ids"], "captions": self.caption(batch)}

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Scripted(Script, lightning.pytorch.LightningModule):
    pass


class OldNamespaceScripted(Script, pytorch_lightning.LightningModule):
    pass


def loader(samples=SAMPLES, batch_size=4):
    return DataLoader(samples, batch_size=batch_size, collate_fn=collate_captions)


def make_trainer(folder, *callbacks, namespace=lightning.pytorch, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "max_epochs": 1}
    checkpointing = any(isinstance(callback, namespace.callbacks.Checkpoint) for callback in callbacks)
    return namespace.Trainer(
        **{"accelerator": "cpu", "enable_checkpointing": checkpointing, **quiet, **options},
        default_root_dir=folder,
        callbacks=list(callbacks),
    )


def make_ddp_trainer(folder, *callbacks, **options):
    """Return a Trainer for a process of ``tests.support.ranks``, whose process group exists already."""
    devices = torch.distributed.get_world_size()
    return make_trainer(
        folder, *callbacks, strategy="ddp", devices=devices, plugins=[LightningEnvironment()], **options
    )
