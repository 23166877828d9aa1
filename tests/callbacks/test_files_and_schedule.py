from pathlib import Path

import fsspec
import pytest
from torch.utils.data import DataLoader

from capmetrics_lightning import CaptionEvaluator, CaptionWriter, CIDErDReward, Report, collate_captions
from tests.callbacks.scripted import METRICS, REFERENCES, SAMPLES, Scripted, expected_report, loader, make_trainer
from tests.callbacks.test_distributed import Shard
from tests.callbacks.test_evaluator import watcher
from tests.callbacks.test_writer import Predictor


def saved_epochs(folder):
    return sorted(Report.load(path).epoch for path in folder.glob("captions/val*.report.json"))


def test_only_the_best_and_the_last_pass_are_kept_across_a_resumption(tmp_path):
    make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS)).validate(Scripted(), loader(), verbose=False)
    for epochs, checkpoint, kept in ((3, None, [0, 1, 2]), (5, tmp_path / "last.ckpt", [0, 1, 4])):
        trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS, keep="best_and_last"), max_epochs=epochs)
        trainer.fit(Scripted([1]), loader(), loader(), ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        # The first is that of the other run.
        assert saved_epochs(tmp_path) == kept
        assert len(list(tmp_path.glob("captions/*"))) == 6
    assert Report.load(tmp_path / "captions/val-epoch=4-step=15.report.json").step == 15


@pytest.mark.filterwarnings("error:.*could not")
@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_urls_go_through_fsspec(tmp_path, monkeypatch, scheme):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    root = f"{scheme}://{tmp_path}/remote"
    evaluators = CaptionEvaluator(REFERENCES, METRICS, output_dir=f"{root}/named", keep="best_and_last")
    trainer = make_trainer(tmp_path, evaluators, CaptionWriter(f"{root}/c.json"), max_epochs=3)
    trainer.fit(Scripted(), loader(), loader())
    trainer.predict(Predictor(), loader())
    make_trainer(root, CaptionEvaluator(REFERENCES, METRICS)).validate(Scripted(), loader(), verbose=False)
    CIDErDReward(REFERENCES).save(f"{root}/index")
    assert Report.load(f"{root}/named/val-epoch=2-step=9.report.json") == expected_report()
    assert Report.load(f"{root}/captions/val-epoch=0-step=0.report.json") == expected_report()
    assert CIDErDReward.load(f"{root}/index").signature == CIDErDReward(REFERENCES).signature
    assert len(fsspec.filesystem(scheme).find(root)) == 4 + 1 + 2 + 1
    assert not list(Path().iterdir())
    with pytest.raises(ValueError, match="lost a slash"):
        expected_report().save(Path("s3://bucket/report.json"))


def test_a_dry_run_scores_and_writes_nothing(tmp_path):
    evaluator = CaptionEvaluator(REFERENCES, METRICS, every_n_epochs=2, output_dir=tmp_path)
    trainer = make_trainer(tmp_path, evaluator, CaptionWriter(tmp_path / "c.json"), fast_dev_run=True)
    trainer.fit(Scripted(), loader(), loader())
    with pytest.warns(UserWarning, match="does not write .* under fast_dev_run"):
        trainer.predict(Predictor(), loader())
    assert evaluator.last_report == expected_report(SAMPLES[:4])
    assert not list(tmp_path.iterdir())


def test_no_count_is_stale_in_an_epoch_that_is_not_scored(tmp_path):
    seen, evaluator = [], CaptionEvaluator(REFERENCES, METRICS, every_n_epochs=2)
    make_trainer(tmp_path, evaluator, watcher(seen), max_epochs=3).fit(Scripted(), loader(), loader())
    assert [bool(scores) for scores in seen] == [False, False, True, False]


@pytest.mark.filterwarnings("ignore")
def test_each_metric_has_its_own_counts(tmp_path):
    def picky(caption, references):
        return 1.0 if caption == SAMPLES[0]["captions"] else None

    (logged,) = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, ["rouge_l", picky])).validate(
        Scripted(), loader(), verbose=False
    )
    counts = [
        logged.get(f"val/clips/{metric}/{name}", 0) for metric in ("rouge_l", "picky") for name in ("scored", "skipped")
    ]
    assert counts == [11, 0, 1, 10]


@pytest.mark.parametrize(
    ("period", "options", "is_stream", "reason"),
    [
        (2, {"max_epochs": None, "max_steps": 3}, False, "max_steps=3 allows 1"),
        (
            2,
            {"max_epochs": None, "max_steps": 2, "val_check_interval": 1, "check_val_every_n_epoch": None},
            True,
            "no length",
        ),
        (3, {"max_epochs": 5, "check_val_every_n_epoch": 2}, False, "validation runs every 2, and max_epochs is 5"),
        (3, {"max_epochs": 6, "check_val_every_n_epoch": 2}, False, None),
        (2, {"max_epochs": None, "max_steps": 6}, False, None),
    ],
)
def test_a_schedule_that_scores_nothing_is_pointed_out(tmp_path, recwarn, period, options, is_stream, reason):
    evaluator = CaptionEvaluator(REFERENCES, ["rouge_l"], every_n_epochs=period)
    data = DataLoader(Shard(SAMPLES), collate_fn=collate_captions) if is_stream else loader()
    make_trainer(tmp_path, evaluator, **options).fit(Scripted(), data, loader())
    messages = [str(warning.message) for warning in recwarn if "never be scored" in str(warning.message)]
    assert (evaluator.last_report is None) == bool(reason)
    assert [reason in message for message in messages] == ([True] if reason else [])
