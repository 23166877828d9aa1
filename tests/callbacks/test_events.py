"""Timed events under the callbacks."""

import json
import sys

import pytest
import wandb
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import WandbLogger
from torch.utils.data import DataLoader, IterableDataset

from capmetrics_lightning import CaptionEvaluator, CaptionWriter, collate_captions, load_predictions
from tests.callbacks.scripted import Scripted, loader, make_ddp_trainer, make_trainer
from tests.metrics.dense.videos import NAMES, PREDICTIONS, REFERENCES, SAMPLES, TRUTH, assert_expected, write_annotation
from tests.support.wandb_run import OfflineRun

pytestmark = pytest.mark.filterwarnings("ignore:.*have no prediction")


class Dense(Scripted):
    def predict_step(self, batch, batch_idx):
        return self.validation_step(batch, batch_idx)

    def val_dataloader(self):
        return loader(SAMPLES, 2)

    predict_dataloader = val_dataloader


class Stream(IterableDataset):
    def __iter__(self):
        return iter(SAMPLES)


def scores(logged):
    return {key.removeprefix("val/"): value for key, value in logged.items()}


def test_a_run_logs_the_scores_of_the_whole_set_and_its_tables(tmp_path):
    evaluator = CaptionEvaluator(REFERENCES, NAMES, output_dir=tmp_path / "passes", intervals=True)
    trainer = make_trainer(tmp_path, evaluator, logger=WandbLogger(save_dir=tmp_path, offline=True), max_epochs=2)
    try:
        with pytest.warns(UserWarning, match="1 of 4 videos with references have no prediction"):
            trainer.fit(Dense(), loader(SAMPLES), loader(SAMPLES, 1))
    finally:
        wandb.finish()
    run = OfflineRun(tmp_path)
    assert_expected(scores(run.scores()))
    assert run.values("val/clips/unpredicted") == [1, 1]
    # Four videos are too few for an interval.
    assert not run.values("val/soda_c_low")
    worst = run.tables("val/worst_clips")[0]
    assert [row["id"] for row in worst] == ["c", "b", "a"]
    assert worst[1]["caption"] == "[0.00 to 10.00] a cat runs home"
    assert worst[1]["references"] == "[0.00 to 10.00] a cat runs home\n[10.00 to 20.00] the cat sleeps there"
    assert load_predictions(next(tmp_path.glob("passes/*.predictions.json"))) == PREDICTIONS


def test_the_best_repetition_is_the_lowest(tmp_path):
    evaluator = CaptionEvaluator(REFERENCES, ["paragraph"], save=False)
    looping = [{"ids": name, "captions": events[:1] * 2} for name, events in TRUTH.items()]

    class Learning(Scripted):
        def caption(self, batch):
            return [events[: 2 - self.current_epoch] for events in batch["captions"]]

    make_trainer(tmp_path, evaluator, max_epochs=2).fit(Learning(), loader(looping), loader(looping))
    assert evaluator.state_dict()["best"]["val/paragraph_repetition_4"] == {"value": 0, "epoch": 1}


@pytest.mark.parametrize("samples", [SAMPLES, Stream()])
def test_a_pass_that_is_cut_short_scores_what_it_saw_and_says_so(tmp_path, samples):
    trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES), limit_val_batches=2)
    with pytest.warns(UserWarning, match="cut the pass of 'val' short"):
        (logged,) = trainer.validate(Dense(), DataLoader(samples, collate_fn=collate_captions), verbose=False)
    assert (logged["val/dense_recall"], logged["val/clips/scored"]) == (0.75, 2)


def test_a_limit_that_cuts_nothing_changes_nothing(tmp_path):
    trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES), limit_val_batches=2)
    assert_expected(scores(trainer.validate(Dense(), verbose=False)[0]))


def test_references_may_come_with_the_batch(tmp_path):
    (logged,) = make_trainer(tmp_path, CaptionEvaluator(metrics=["dense"])).validate(Dense(), verbose=False)
    assert logged["val/dense_recall"] == 0.5


def test_yaml_names_several_annotation_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    for path, names in (("one.json", "ab"), ("two.json", "cd")):
        write_annotation(tmp_path / path, {name: TRUTH[name] for name in names})
    options = {"references": [["one.json", "two.json"]], "metrics": NAMES}
    callback = {"class_path": "capmetrics_lightning.CaptionEvaluator", "init_args": options}
    (tmp_path / "run.yaml").write_text(json.dumps({"trainer": {"logger": False, "callbacks": [callback]}}))
    cli = LightningCLI(Dense, args=["validate", "--config", "run.yaml"], seed_everything_default=False)
    assert_expected(cli.trainer.callbacks[0].last_report.corpus)


def test_mixing_up_events_and_captions(tmp_path):
    with pytest.raises(TypeError, match="cider_d scores one caption a clip"):
        CaptionEvaluator(REFERENCES, ["cider_d"])
    with pytest.raises(TypeError, match=r"holds timed events.*dense, soda_c and paragraph"):
        make_trainer(tmp_path, CaptionEvaluator()).validate(Dense(), verbose=False)
    with pytest.raises(TypeError, match="Pass format='activitynet'"):
        make_trainer(tmp_path, CaptionWriter(tmp_path / "out.json", format="coco")).predict(Dense())


def validate_and_predict(rank, folder):
    callbacks = CaptionEvaluator(REFERENCES, NAMES), CaptionWriter(folder / "submission.json")
    (logged,) = make_ddp_trainer(folder, *callbacks).validate(Dense(), verbose=False)
    make_ddp_trainer(folder, *callbacks).predict(Dense())
    return logged


def test_two_ranks_score_and_write_a_submission(two_ranks, tmp_path):
    for logged in two_ranks.run(validate_and_predict, tmp_path):
        assert_expected(scores(logged))
    content = json.loads((tmp_path / "submission.json").read_text())
    assert set(content) == {"version", "results", "external_data"}
    assert content["results"]["b"] == [{"sentence": "a cat runs home", "timestamp": [0, 10]}]
    assert load_predictions(tmp_path / "submission.json") == PREDICTIONS


def test_an_inner_list_of_files_chooses_the_metrics_for_events(tmp_path):
    files = [
        str(write_annotation(tmp_path / f"{part}.json", {name: TRUTH[name] for name in part})) for part in ("ab", "cd")
    ]
    evaluator = CaptionEvaluator([files])
    make_trainer(tmp_path, evaluator).validate(Dense(), verbose=False)
    assert_expected(evaluator.last_report.corpus)
