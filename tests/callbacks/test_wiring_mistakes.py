import pytest
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import DataLoader

from capmetrics_lightning import CaptionEvaluator, collate_captions
from tests.callbacks.scripted import METRICS, REFERENCES, SAMPLES, Scripted, loader, make_trainer


def fit_until_it_fails(folder, evaluator, model, validation, message):
    trainer = make_trainer(folder, evaluator)
    with pytest.raises((TypeError, ValueError), match=message):
        trainer.fit(model, loader(), validation)
    assert trainer.global_step == 0


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "no captions: validation_step returned NoneType"),
        ({"preds": ["a"]}, r"returned a dict with the keys \['preds'\]"),
        ({"captions": ["a"]}, "found no 'ids'"),
        ({"captions": "a dog", "ids": ["clip-0-é"]}, "'captions' is the bare string"),
        ({"captions": [[3, 4]], "ids": ["clip-0-é"]}, "Decode token ids"),
        ({"captions": ["a"], "ids": ["clip0"]}, r"no references for sample 0 \(id 'clip0'\).*such as 'clip-0-é'"),
        ({"captions": ["a", "b"], "ids": ["clip-0-é"]}, "2 captions but 1 entries in ids"),
    ],
)
def test_a_bad_step_fails_in_the_sanity_check(tmp_path, returned, message):
    class Miswired(Scripted):
        def validation_step(self, batch, batch_idx):
            return returned

    # The batch's own captions must not be taken for predictions.
    validation = loader([{"captions": "the ground truth"}])
    evaluator = CaptionEvaluator(REFERENCES, METRICS, every_n_epochs=5)
    fit_until_it_fails(tmp_path, evaluator, Miswired(), validation, message)


def test_no_references_anywhere(tmp_path):
    validation = loader([{"ids": "a", "captions": "a dog"}])
    fit_until_it_fails(
        tmp_path, CaptionEvaluator(metrics=METRICS), Scripted(), validation, r"clips \['a'\].*references="
    )


@pytest.mark.parametrize("batch_size", [2, 3])
@pytest.mark.parametrize("row_type", [tuple, list], ids=["as collated", "as after pin_memory"])
def test_default_collation_of_references(tmp_path, batch_size, row_type):
    class Transferring(Scripted):
        def on_before_batch_transfer(self, batch, dataloader_idx):
            return {**batch, "references": [row_type(row) for row in batch["references"]]}

    validation = DataLoader([{**sample, "references": ["a", "b"]} for sample in SAMPLES], batch_size=batch_size)
    evaluator = CaptionEvaluator(metrics=METRICS)
    fit_until_it_fails(tmp_path, evaluator, Transferring(), validation, "transposed.*collate_captions")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generate": "beam_search"}, "'beam_search' is not a method of Scripted"),
        ({"generate": lambda module, batch: None}, "no captions: the generate function"),
        ({"references": [REFERENCES, REFERENCES]}, "1 val dataloaders but 2 sets"),
        ({"dataloaders": [1]}, "names none of the 1 val dataloaders"),
    ],
)
def test_options_that_do_not_fit_the_run(tmp_path, options, message):
    fit_until_it_fails(tmp_path, CaptionEvaluator(metrics=METRICS, **options), Scripted(), loader(), message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"headline": "bleu"}, "none of the keys"),
        ({"every_n_epochs": 0}, "at least 1"),
        ({"every_n_epochs": {"spice": 2}}, r"names \['spice'\]"),
        ({"references": {"a": "a dog"}}, "clip 'a' are the bare string"),
    ],
)
def test_bad_options_fail_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CaptionEvaluator(metrics=METRICS, **options)


def test_two_evaluators_may_not_log_one_key(tmp_path):
    trainer = make_trainer(tmp_path, CaptionEvaluator(metrics=METRICS), CaptionEvaluator(metrics=["cider_d"]))
    with pytest.raises(ValueError, match=r"both log \['cider_d'\].*prefix="):
        trainer.validate(Scripted(), loader())


def test_a_loader_that_drops_clips_gets_a_warning(tmp_path):
    dropping = DataLoader(SAMPLES, batch_size=4, drop_last=True, collate_fn=collate_captions)
    with pytest.warns(UserWarning, match="'test' has drop_last=True"):
        make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS)).test(Scripted(), dropping, verbose=False)


def test_references_of_another_split_under_the_same_ids_give_no_score(tmp_path):
    others = loader([{**sample, "references": ["something else"]} for sample in SAMPLES])
    with pytest.warns(UserWarning, match=r"cider_d is withheld.*test_references="):
        (logged,) = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS)).test(
            Scripted(), others, verbose=False
        )
    assert "test/cider_d" not in logged


@pytest.mark.parametrize("watcher", [ModelCheckpoint, EarlyStopping])
def test_watching_a_score_that_some_epochs_lack_is_pointed_out_before_training(tmp_path, watcher):
    evaluator = CaptionEvaluator(REFERENCES, METRICS, every_n_epochs={"cider_d": 2})
    trainer = make_trainer(tmp_path, evaluator, watcher(monitor="val/cider_d"), max_epochs=2)
    with pytest.warns(UserWarning, match="watches 'val/cider_d'.*every_n_epochs=2"):
        evaluator.setup(trainer, Scripted(), "fit")


def test_a_metric_that_is_never_due_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="cider_d .* will never be scored"):
        make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS, every_n_epochs={"cider_d": 2})).fit(
            Scripted(), loader(), loader()
        )
