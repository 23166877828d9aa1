"""Blind baselines from Python and under the callback."""

import pytest

from capmetrics_lightning import (
    CaptionEvaluator,
    Event,
    EventReferences,
    References,
    blind_baselines,
    evaluate,
    load_predictions,
    results_table,
)
from capmetrics_lightning.analysis import floor as module
from capmetrics_lightning.analysis.fixed_text import Material, search_fixed_text
from capmetrics_lightning.evaluation import floors
from capmetrics_lightning.support.warning_types import ComparisonWarning, StorageWarning
from tests.callbacks.scripted import Scripted, loader, make_ddp_trainer, make_trainer
from tests.metrics.laws.table import make
from tests.support.samples import make_samples, predictions_and_references

# Three of a reference's four words are every clip's, so ROUGE-L is 0.75 for another clip's caption.
REFERENCES = {f"v{number}": [f"a dog at tree{number}"] for number in range(40)}
PERFECT = {name: texts[0] for name, texts in REFERENCES.items()}
# "a dog at" has the precision 1 and the recall 0.75, and ROUGE-L's beta is 1.2.
BEST_CONSTANT = (1 + 1.2**2) * 0.75 / (0.75 + 1.2**2)


def test_no_clip_keeps_its_caption_and_the_order_of_the_clips_does_not_matter():
    shuffled = blind_baselines(PERFECT, REFERENCES, ["rouge_l"])["shuffled"]
    assert sorted(shuffled.captions.values()) == sorted(PERFECT.values())
    assert set(shuffled.samples["rouge_l"].values()) == {0.75}
    assert blind_baselines(dict(reversed(PERFECT.items())), REFERENCES, ["rouge_l"])["shuffled"] == shuffled


def test_the_search_finds_what_the_references_share():
    short = {name: "a dog at" if name == "v0" else "a" for name in REFERENCES}
    blind = blind_baselines(short, REFERENCES, ["rouge_l"])
    assert len(set(blind["constant"].captions.values())) == 1
    assert blind["constant"] == evaluate(blind["constant"].captions, REFERENCES, ["rouge_l"])
    assert 0.75 <= blind.floor["rouge_l"] <= BEST_CONSTANT


def test_edits_improve_on_the_ready_made_texts():
    def score(text):
        return len({"cat", "kite", "sea"}.intersection(text.split()))

    material = Material([["a cat"], ["a kite"], ["a sea"], ["a dog"]])
    assert (score(search_fixed_text(score, material, 6)) < 3, score(search_fixed_text(score, material, 60))) == (
        True,
        3,
    )


def test_a_system_that_ignores_the_video_is_not_above_its_floor():
    same = dict.fromkeys(REFERENCES, "<think>Hm.</think>a dog at")
    blind = blind_baselines(same, REFERENCES, ["rouge_l", "repeated_ngrams", "length"])
    assert blind.floor == {"rouge_l": pytest.approx(BEST_CONSTANT), "repeated_ngrams": 0}
    assert blind.not_above({"rouge_l": BEST_CONSTANT}) == ["rouge_l"]
    assert blind.notes({"rouge_l": 0.9, "repeated_ngrams": 0.1, "length": 3}) == []


def test_each_metric_gets_a_caption_of_its_own():
    constant = blind_baselines(dict.fromkeys(REFERENCES, "a dog at"), REFERENCES, ["rouge_l", "length"])["constant"]
    assert constant.captions["v3"] == "a dog at"
    assert len(constant.details["v3"]["length"].removeprefix("its caption: ").split()) == constant.corpus["length"]


def test_lists_events_and_videos_have_floors():
    assert blind_baselines(list(PERFECT.values()), list(REFERENCES.values()), "rouge_l").floor["rouge_l"] >= 0.75
    events = {name: [Event(start, start + 5, "a dog runs")] for name, start in (("a", 0), ("b", 10))}
    blind = blind_baselines(events, EventReferences(events), ["dense"])
    assert (blind["shuffled"].corpus["dense_recall"], blind["constant"].corpus["dense_recall"]) == (0, 0.5)
    samples, metric = make_samples(), make("clip_score")
    videos = {sample["ids"]: sample["videos"] for sample in samples}
    by_id = blind_baselines(predictions_and_references(samples)[0], None, [metric], videos=videos)
    assert by_id["shuffled"] == evaluate(by_id["shuffled"].captions, None, [metric], videos=videos)


def test_one_clip_has_no_floor():
    with pytest.raises(ValueError, match="at least two clips"):
        blind_baselines({"v0": "a dog"}, {"v0": ["a dog"]}, ["rouge_l"])


@pytest.mark.filterwarnings("ignore:.*with one run")
def test_the_table_gains_a_row_that_is_neither_tested_nor_best():
    systems = {"base": [dict.fromkeys(REFERENCES, "a dog")], "ours": [dict.fromkeys(REFERENCES, "a")]}
    floor = blind_baselines(PERFECT, REFERENCES, ["rouge_l"])
    with pytest.warns(UserWarning, match="not tested"):
        table = results_table(systems, REFERENCES, ["rouge_l"], floor=floor)
    assert (table["floor", "rouge_l"].is_best, table["base", "rouge_l"].is_best) == (False, True)
    assert r"ours is not above its floor in rouge\_l" in table.to_latex()


def rows(caption):
    return [{"ids": name, "captions": caption, "references": texts} for name, texts in REFERENCES.items()]


def validate(rank, folder):
    trainer = make_ddp_trainer(folder, CaptionEvaluator(metrics=["rouge_l"], floor=True))
    return trainer.validate(Scripted(), loader(rows("a dog at")), verbose=False)[0]["val/floor/rouge_l"]


def test_all_ranks_log_the_floor_of_references_from_the_batches(two_ranks, tmp_path):
    assert two_ranks.run(validate, tmp_path) == pytest.approx([BEST_CONSTANT] * 2)


def test_the_callback_searches_once_and_warns_of_a_model_at_its_floor(tmp_path, monkeypatch):
    searches = []
    monkeypatch.setattr(floors, "constant_report", lambda *given: searches.append(1) or module.constant_report(*given))
    trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, ["rouge_l"], floor=True), max_epochs=2)
    with pytest.warns(ComparisonWarning, match="In 'val' the model is not above its floor in rouge_l"):
        trainer.fit(Scripted(perfect_epochs=[1]), loader(rows("a dog at")), loader(rows("a dog at")))
    assert (trainer.callback_metrics["val/floor/rouge_l"], searches) == (pytest.approx(BEST_CONSTANT), [1])


def test_a_floor_that_cannot_be_found_does_not_end_training(tmp_path):
    trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, ["rouge_l"], floor=True))
    with pytest.warns(StorageWarning, match="could not find the floor of rouge_l.*two clips"):
        (logged,) = trainer.validate(Scripted(), loader(rows("a dog at")[:1]), verbose=False)
    assert logged["val/rouge_l"] == pytest.approx(BEST_CONSTANT)


@pytest.mark.slow
def test_no_model_of_clip_cc_is_above_the_floor_of_meteor(data):
    folder = data / "long_video/clip_cc"
    best = load_predictions(folder / "internvl.json"), References.load(folder / "clip_cc_dataset.json"), ["meteor"]
    assert blind_baselines(*best, intersect=True).not_above(evaluate(*best, intersect=True).corpus) == ["meteor"]
