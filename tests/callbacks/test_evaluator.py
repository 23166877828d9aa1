import json

import lightning.pytorch
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import CombinedLoader

from capmetrics_lightning import CaptionEvaluator, CIDErD, Report
from tests.callbacks.scripted import (
    METRICS,
    PERFECT,
    REFERENCES,
    SAMPLES,
    OldNamespaceScripted,
    Scripted,
    expected_report,
    loader,
    make_trainer,
)


def logged(report, label="val"):
    """Lightning logs float32."""
    return {f"{label}/{key}": torch.tensor(value).item() for key, value in report.corpus.items()}


def watcher(seen):
    """Note what checkpointing would see after each validation pass."""

    def note(trainer, module):
        seen.append({key: value.item() for key, value in trainer.callback_metrics.items()})

    return LambdaCallback(on_validation_end=note)


@pytest.mark.parametrize("references", [REFERENCES, None], ids=["by id", "from the batch"])
@pytest.mark.parametrize(("run", "label"), [("validate", "val"), ("test", "test")])
def test_a_pass_logs_what_evaluate_gives(tmp_path, references, run, label):
    evaluator = CaptionEvaluator(references, METRICS)
    trainer = make_trainer(tmp_path, evaluator)
    (results,) = getattr(trainer, run)(Scripted(), loader(), verbose=False)
    assert evaluator.last_report == expected_report()
    assert results.items() >= logged(expected_report(), label).items()
    assert (results[f"{label}/clips/scored"], results[f"{label}/clips/empty"]) == (11, 1)
    assert list(trainer.progress_bar_metrics) == [f"{label}/cider_d"]


@pytest.mark.parametrize(
    ("namespace", "model"), [(lightning.pytorch, Scripted), (pytorch_lightning, OldNamespaceScripted)]
)
def test_checkpointing_and_early_stopping_follow_the_score(tmp_path, namespace, model):
    checkpoint = namespace.callbacks.ModelCheckpoint(monitor="val/cider_d", mode="max", filename="{epoch}")
    stopping = namespace.callbacks.EarlyStopping("val/cider_d", mode="max", patience=2)
    callbacks = checkpoint, stopping, CaptionEvaluator(REFERENCES, METRICS)
    make_trainer(tmp_path, *callbacks, namespace=namespace, max_epochs=9).fit(model([1]), loader(), loader())
    assert checkpoint.best_model_path.endswith("epoch=1.ckpt")
    assert checkpoint.best_model_score.item() == logged(expected_report(PERFECT))["val/cider_d"]
    assert stopping.stopped_epoch == 3


def test_a_plateau_scheduler_follows_the_score(tmp_path):
    class Scheduled(Scripted):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", factor=0.5, patience=0)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "val/cider_d"}}

    trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS), max_epochs=3)
    trainer.fit(Scheduled([1]), loader(), loader())
    assert trainer.optimizers[0].param_groups[0]["lr"] == 0.05


@pytest.mark.parametrize(
    "generate",
    ["caption", Scripted.caption, lambda module, batch: {"captions": batch["captions"], "ids": batch["ids"]}],
)
def test_captions_come_from_generate(tmp_path, generate):
    class LossOnly(Scripted):
        def validation_step(self, batch, batch_idx):
            return torch.tensor(1.0)

    evaluator = CaptionEvaluator(metrics=METRICS, generate=generate)
    make_trainer(tmp_path, evaluator).validate(LossOnly(), loader(), verbose=False)
    assert evaluator.last_report == expected_report()


def test_generate_runs_in_the_trainers_precision_and_scores_do_not(tmp_path):
    dtypes = set()

    def generate(module, batch):
        dtypes.add(module.layer(torch.ones(1)).dtype)
        return batch["captions"]

    for precision in ("bf16-mixed", "bf16-true"):
        evaluator = CaptionEvaluator(metrics=METRICS, generate=generate)
        (results,) = make_trainer(tmp_path, evaluator, precision=precision).validate(
            Scripted(), loader(), verbose=False
        )
        assert evaluator.last_report == expected_report()
        assert results.items() >= logged(expected_report()).items()
    assert dtypes == {torch.bfloat16}


@pytest.mark.parametrize("names", [("0", "1"), ("msrvtt", "msvd")])
def test_each_dataloader_has_its_own_keys_and_references(tmp_path, names):
    others = [{**sample, "references": ["a man is running", sample["captions"]]} for sample in SAMPLES[:6]]
    loaders = [loader(), loader(others)]
    evaluator = CaptionEvaluator([REFERENCES, None], METRICS)
    trainer = make_trainer(tmp_path, evaluator)
    trainer.validate(Scripted(), loaders if "0" in names else dict(zip(names, loaders, strict=True)), verbose=False)
    expected = {f"val/{names[0]}": expected_report(), f"val/{names[1]}": expected_report(others)}
    assert evaluator.last_reports == expected
    for label, report in expected.items():
        assert trainer.callback_metrics.items() >= logged(report, label).items()


def test_loaders_whose_batches_are_joined_count_as_one(tmp_path):
    class Joining(Scripted):
        def validation_step(self, batch, batch_idx):
            return {key: batch["a"][key] + batch["b"][key] for key in ("ids", "captions")}

    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    joined = CombinedLoader({"a": loader(SAMPLES[:5]), "b": loader(SAMPLES[5:])}, "max_size_cycle")
    make_trainer(tmp_path, evaluator).validate(Joining(), joined, verbose=False)
    assert evaluator.last_reports == {"val": expected_report()}


def test_a_new_trainer_starts_without_the_best_scores_of_the_last(tmp_path):
    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    for model in (Scripted([0]), Scripted()):
        make_trainer(tmp_path, evaluator).fit(model, loader(), loader())
    assert evaluator.state_dict()["best"]["val/cider_d"]["value"] == expected_report().corpus["cider_d"]


def test_a_dataloader_can_be_left_out(tmp_path):
    evaluator = CaptionEvaluator(REFERENCES, METRICS, dataloaders=[1])
    make_trainer(tmp_path, evaluator).validate(Scripted(), [loader(PERFECT), loader()], verbose=False)
    assert evaluator.last_reports == {"val/1": expected_report()}


def test_the_test_stage_can_have_other_references(tmp_path):
    evaluator = CaptionEvaluator({"elsewhere": ["a"]}, METRICS, test_references=REFERENCES)
    make_trainer(tmp_path, evaluator).test(Scripted(), loader(), verbose=False)
    assert evaluator.last_report == expected_report()


def test_mid_epoch_passes_over_limited_batches_each_start_afresh(tmp_path):
    seen = []
    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    options = {"val_check_interval": 1, "limit_val_batches": 2, "num_sanity_val_steps": 0}
    make_trainer(tmp_path, evaluator, watcher(seen), **options).fit(Scripted(), loader(), loader())
    assert evaluator.last_report == expected_report(SAMPLES[:8])
    assert [scores["val/clips/scored"] for scores in seen] == [8, 8, 8]
    assert len(list(tmp_path.glob("captions/val-epoch=0-step=[123].report.json"))) == 3


def test_an_interrupted_pass_leaves_nothing_behind(tmp_path):
    def interrupt(trainer, module, outputs, batch, batch_idx):
        raise RuntimeError("out of memory")

    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    with pytest.raises(RuntimeError, match="out of memory"):
        make_trainer(tmp_path, evaluator, LambdaCallback(on_validation_batch_end=interrupt)).validate(
            Scripted([0]), loader()
        )
    make_trainer(tmp_path, evaluator).validate(Scripted(), loader(), verbose=False)
    assert evaluator.last_report == expected_report()


def test_a_costly_metric_is_scored_every_n_epochs_and_never_repeated(tmp_path):
    seen = []
    evaluator = CaptionEvaluator(REFERENCES, METRICS, every_n_epochs={"cider_d": 2})
    checkpoint = ModelCheckpoint(monitor="val/cider_d", mode="max", every_n_epochs=2, filename="{epoch}")
    stopping = EarlyStopping("val/cider_d", mode="max", patience=2, strict=False)
    trainer = make_trainer(
        tmp_path, evaluator, watcher(seen), checkpoint, stopping, max_epochs=9, num_sanity_val_steps=0
    )
    trainer.fit(Scripted([1]), loader(), loader())
    assert ["val/cider_d" in scores for scores in seen] == [False, True] * 3
    assert all("val/rouge_l" in scores for scores in seen)
    assert checkpoint.best_model_path.endswith("epoch=1.ckpt")


def test_nothing_is_generated_in_an_epoch_that_is_not_due(tmp_path):
    epochs = set()

    def generate(module, batch):
        epochs.add(module.current_epoch)
        return batch["captions"]

    evaluator = CaptionEvaluator(REFERENCES, METRICS, generate=generate, every_n_epochs=2)
    make_trainer(tmp_path, evaluator, max_epochs=3, num_sanity_val_steps=0).fit(Scripted(), loader(), loader())
    assert epochs == {1}


def test_the_sanity_check_publishes_nothing(tmp_path):
    evaluator, after = CaptionEvaluator(REFERENCES, METRICS), []

    def look(trainer, module):
        after.append((evaluator.last_report, evaluator.state_dict()["best"], list(tmp_path.iterdir())))

    seen = []
    make_trainer(tmp_path, evaluator, watcher(seen), LambdaCallback(on_train_start=look)).fit(
        Scripted(), loader(), loader()
    )
    assert (after, seen[0]) == ([(None, {}, [])], {})


def test_each_pass_saves_coco_results_and_its_report_and_overwrites_nothing(tmp_path):
    numbered = [{**sample, "ids": number} for number, sample in enumerate(SAMPLES)]
    logger = CSVLogger(tmp_path, name="run")
    trainer = make_trainer(tmp_path, CaptionEvaluator(metrics=METRICS), logger=logger)
    for samples in (numbered, SAMPLES):
        trainer.validate(Scripted(), loader(samples), verbose=False)
    folder = tmp_path / "run/version_0/captions"
    for stem, samples in (("val-epoch=0-step=0", numbered), ("val-epoch=0-step=0-v1", SAMPLES)):
        results = json.loads((folder / f"{stem}.predictions.json").read_text())
        assert {row["image_id"]: row["caption"] for row in results} == {s["ids"]: s["captions"] for s in samples}
        assert Report.load(folder / f"{stem}.report.json") == expected_report(samples)
    assert "val/cider_d" in (tmp_path / "run/version_0/metrics.csv").read_text()


def test_a_folder_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    evaluator = CaptionEvaluator(REFERENCES, METRICS, output_dir=tmp_path / "file/below")
    with pytest.warns(UserWarning, match="could not save the predictions"):
        (results,) = make_trainer(tmp_path, evaluator).validate(Scripted(), loader(), verbose=False)
    assert results.items() >= logged(expected_report()).items()


def test_two_evaluators_with_options_stand_side_by_side(tmp_path):
    usual = CaptionEvaluator(REFERENCES, METRICS, save=False)
    metrics = [CIDErD(name="narrow", sigma=1.0), "bleu"]
    beam = CaptionEvaluator(REFERENCES, metrics, prefix="beam", separator="_", headline="bleu_4", save=False)
    trainer = make_trainer(tmp_path, usual, beam)
    trainer.validate(Scripted(), loader(), verbose=False)
    assert set(trainer.progress_bar_metrics) == {"val/cider_d", "val_beam_bleu_4"}
    assert trainer.callback_metrics["val_beam_narrow"] < trainer.callback_metrics["val/cider_d"]
    assert not list(tmp_path.iterdir())


def test_resuming_keeps_the_best_scores(tmp_path):
    first = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS), max_epochs=2)
    first.fit(Scripted([0]), loader(), loader())
    first.save_checkpoint(tmp_path / "last.ckpt")
    assert set(torch.load(tmp_path / "last.ckpt", weights_only=True)["state_dict"]) == {"layer.weight", "layer.bias"}

    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    make_trainer(tmp_path, evaluator, max_epochs=3).fit(
        Scripted(), loader(), loader(), ckpt_path=tmp_path / "last.ckpt"
    )
    assert evaluator.last_report == expected_report()
    best = {"value": expected_report(PERFECT).corpus["cider_d"], "epoch": 0}
    assert evaluator.state_dict()["best"]["val/cider_d"] == best


@pytest.mark.parametrize("interval", [1, 2, 3])
def test_a_pass_that_was_killed_is_scored_whole_after_resuming(tmp_path, interval):
    class Killed(Scripted):
        def validation_step(self, batch, batch_idx):
            if batch_idx == 3:
                raise RuntimeError("killed")
            return super().validation_step(batch, batch_idx)

    seen, options = [], {"val_check_interval": interval, "num_sanity_val_steps": 0, "max_epochs": 2}
    callbacks = CaptionEvaluator(REFERENCES, METRICS), watcher(seen), OnExceptionCheckpoint(tmp_path, "killed")
    with pytest.raises(RuntimeError, match="killed"):
        make_trainer(tmp_path, *callbacks, **options).fit(Killed(), loader(), loader(batch_size=2))
    trainer = make_trainer(tmp_path, *callbacks, **options)
    trainer.fit(Scripted(), loader(), loader(batch_size=2), ckpt_path=tmp_path / "killed.ckpt")
    assert [scores["val/clips/scored"] for scores in seen] == [11] * (2 * (3 // interval))


def test_state_of_version_1_loads_and_a_later_one_is_refused():
    state = {
        "version": 1,
        "best": {"val/cider_d": {"value": 0.5, "epoch": 3}},
        "followed_ids": {"val": ["a"]},
        "followed_rows": {"val": [{"epoch": 3, "step": 12, "id": "a", "caption": "a dog", "references": "a cat"}]},
    }
    evaluator = CaptionEvaluator(metrics=METRICS)
    evaluator.load_state_dict(state)
    assert evaluator.state_dict() == state | {"kept_files": {}, "nonzero_counts": []}
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        evaluator.load_state_dict({**state, "version": 2})
