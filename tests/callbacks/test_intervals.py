import pytest
from lightning.pytorch.callbacks import LambdaCallback

from capmetrics_lightning import CaptionEvaluator
from tests.analysis.numbers import Mean, Whole
from tests.callbacks.scripted import Scripted, loader, make_trainer

COIN_TOSSES = [{"ids": number, "captions": str(number % 2)} for number in range(100)]


def test_bounds_are_logged_beside_the_scores_that_have_them(tmp_path):
    trainer = make_trainer(tmp_path, CaptionEvaluator(metrics=[Mean(), Whole()], intervals=True))
    with pytest.warns(UserWarning, match="logs no interval for whole"):
        (results,) = trainer.validate(Scripted(), loader(COIN_TOSSES, 50), verbose=False)
    # The 2.5% and 97.5% quantiles of 100 fair tosses are 40 and 60 heads.
    assert (results["val/mean_low"], results["val/mean_high"]) == pytest.approx((0.4, 0.6), abs=0.015)
    assert "val/whole_low" not in results


def test_bounds_do_not_outlive_their_epoch(tmp_path):
    seen = []
    watcher = LambdaCallback(
        on_validation_end=lambda trainer, _: seen.append("val/mean_low" in trainer.callback_metrics)
    )
    evaluator = CaptionEvaluator(metrics=[Mean()], intervals=True, every_n_epochs=2)
    trainer = make_trainer(tmp_path, evaluator, watcher, max_epochs=3, num_sanity_val_steps=0)
    trainer.fit(Scripted(), loader(), loader(COIN_TOSSES, 50))
    assert seen == [False, True, False]
