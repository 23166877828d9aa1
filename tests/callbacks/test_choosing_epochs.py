"""Which score chooses the best pass, and which weights a pass is labelled with."""

import json

import pytest
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from capmetrics_lightning import CaptionEvaluator, ComparisonWarning, Report, evaluate
from tests.callbacks.scripted import METRICS, Scripted, loader, make_trainer

WORDS = [[f"w{clip}x{place}" for place in range(80)] for clip in range(3)]
PARAGRAPHS = {str(clip): [" ".join(words)] for clip, words in enumerate(WORDS)}
ROWS = [{"ids": name, "references": texts} for name, texts in PARAGRAPHS.items()]


class Shortening(Scripted):
    """Says half of its paragraph, and one word less in each epoch."""

    def caption(self, batch):
        return [" ".join(WORDS[int(name)][: 40 - self.current_epoch]) for name in batch["ids"]]


def epochs_with_files(folder):
    return sorted(Report.load(path).epoch for path in folder.glob("captions/val*.report.json"))


@pytest.mark.parametrize("references", [PARAGRAPHS, None])
def test_cider_r_chooses_for_paragraphs(references, tmp_path):
    evaluator = CaptionEvaluator(references, keep="best_and_last")
    with pytest.warns(ComparisonWarning, match="cider_d cannot rank"):
        make_trainer(tmp_path, evaluator, max_epochs=3).fit(Shortening(), loader(ROWS), loader(ROWS))
    best = evaluator.state_dict()["best"]
    assert (best["val/cider_r"]["epoch"], "val/cider_d" in best) == (0, False)
    assert epochs_with_files(tmp_path) == [0, 2]
    assert evaluator.state_key == CaptionEvaluator(metrics=["bleu", "meteor", "rouge_l", "cider_d"]).state_key


def test_a_key_that_cannot_rank_deletes_no_file_and_neither_stops_nor_holds_back_a_checkpoint(tmp_path):
    evaluator = CaptionEvaluator(PARAGRAPHS, ["cider_d"], keep="best_and_last")
    watchers = ModelCheckpoint(monitor="val/cider_d", mode="max"), EarlyStopping("val/cider_d", mode="max", patience=1)
    make_trainer(tmp_path, evaluator, *watchers, max_epochs=3).fit(Shortening(), loader(ROWS), loader(ROWS))
    assert epochs_with_files(tmp_path) == [0, 1, 2]
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["epoch=2-step=3.ckpt"]


def test_a_model_that_diverges_into_such_captions_is_stopped_and_keeps_its_best_checkpoint(tmp_path):
    class Diverging(Shortening):
        def caption(self, batch):
            return super().caption(batch) if self.current_epoch else [texts[0] for texts in batch["references"]]

    watchers = ModelCheckpoint(monitor="val/cider_d", mode="max"), EarlyStopping("val/cider_d", mode="max", patience=2)
    trainer = make_trainer(tmp_path, CaptionEvaluator(PARAGRAPHS, ["cider_d"]), *watchers, max_epochs=9)
    trainer.fit(Diverging(), loader(ROWS), loader(ROWS))
    assert epochs_with_files(tmp_path) == [0, 1, 2]
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["epoch=0-step=1.ckpt"]


def test_the_default_metrics_may_all_skip_epochs(tmp_path):
    evaluator = CaptionEvaluator(every_n_epochs=dict.fromkeys(["bleu", "meteor", "rouge_l", "cider_d"], 2))
    make_trainer(tmp_path, evaluator, max_epochs=2).fit(Shortening(), loader(ROWS), loader(ROWS))
    assert (epochs_with_files(tmp_path), "cider_r" in evaluator.last_report.corpus) == ([1], True)


def test_a_headline_that_the_references_do_not_bring_is_refused():
    with pytest.raises(ValueError, match="headline='cider_r'"):
        CaptionEvaluator({"a": ["a dog"]}, headline="cider_r")


def test_cider_d_cannot_rank_dream_1k(data):
    rows = map(json.loads, (data / "long_video/dream_example.jsonl").read_text(encoding="utf-8").splitlines())
    turns = [row["messages"][1]["content"][0] for row in rows]
    report = evaluate([turn["text"] for turn in turns], [[turn["reference"]] for turn in turns], ["cider_d", "cider_r"])
    assert list(report.cannot_rank) == ["cider_d"]


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_test_is_labelled_with_the_weights_that_it_scored(weights_only, tmp_path):
    evaluator, model = CaptionEvaluator(metrics=METRICS), Scripted([1])
    checkpoint = ModelCheckpoint(monitor="val/cider_d", mode="max", save_weights_only=weights_only)
    trainer = make_trainer(tmp_path, evaluator, checkpoint, max_epochs=3)
    trainer.fit(model, loader(), loader())
    trainer.test(model, loader(), verbose=False)
    report = evaluator.last_report
    assert (report.epoch, report.step, report.checkpoint) == (2, 9, None)

    trainer.test(model, loader(), ckpt_path="best", verbose=False)
    # Lightning shows callbacks nothing of a file of weights alone.
    name, when = ("checkpoint=epoch=1-step=6", (None, None)) if weights_only else ("epoch=1-step=6", (1, 6))
    report = Report.load(tmp_path / f"captions/test-{name}.report.json")
    assert (report.epoch, report.step, report.checkpoint) == (*when, checkpoint.best_model_path)
