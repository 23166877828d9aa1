"""Token ids, chat markup and runaway captions, in each Lightning callback."""

import json
import warnings

import pytest
import torch

from capmetrics_lightning import CaptionEvaluator, CaptionWriter, Event, Report, RewardMonitor, load_predictions
from capmetrics_lightning.rewards.decoding import TokenDecoder
from tests.callbacks.scripted import METRICS, SAMPLES, Scripted, expected_report, loader, make_trainer
from tests.callbacks.test_reward_monitor import returning
from tests.callbacks.test_writer import EXPECTED, Predictor
from tests.recipes.tiny_models import make_tokenizer

WRAPPED = [{**one, "captions": f"<think>Hm.</think><answer>{one['captions']}</answer><|im_end|>"} for one in SAMPLES]
RUNAWAY = "a dog runs " * 10_000
END, A, RED, BLUE, RING, PAD, USER, ASSISTANT = 0, 2, 3, 4, 6, 10, 11, 12


def test_clean_scores_and_writes_the_captions_alone(tmp_path):
    evaluator = CaptionEvaluator(metrics=METRICS)
    trainer = make_trainer(tmp_path, evaluator, CaptionWriter(tmp_path / "c.json"))
    trainer.validate(Scripted(), loader(WRAPPED), verbose=False)
    trainer.predict(Predictor(), loader(WRAPPED))
    assert evaluator.last_report.samples == expected_report().samples
    assert evaluator.last_report.signature == expected_report().signature
    assert load_predictions(tmp_path / "c.json") == EXPECTED


def test_a_runaway_caption_is_cut_and_counted_and_training_goes_on(tmp_path):
    evaluator, monitor = CaptionEvaluator(metrics=["rouge_l"]), RewardMonitor(metrics=["length"])
    trainer = make_trainer(tmp_path, evaluator, monitor)
    samples = [{"ids": "long", "captions": RUNAWAY, "references": ["a dog"]}, SAMPLES[0]]
    with pytest.warns(UserWarning, match="first 100,000 characters") as caught:
        trainer.fit(returning({"captions": [[RUNAWAY]]}), loader(), loader(samples))
    assert any("'long'" in str(warning.message) for warning in caught)
    assert evaluator.last_report.captions["long"] == RUNAWAY[:100_000]
    assert trainer.callback_metrics["val/clips/truncated"] == 1
    # 100,000 characters are 9,090 times the 11 of the phrase, and 10 more, which hold its three words.
    assert monitor.last_values == {"train/captions/length": 9091 * 3, "train/captions/truncated": 1}


@pytest.mark.parametrize("prediction", [RUNAWAY, [Event(0, 1, RUNAWAY)]], ids=["caption", "events"])
def test_the_writer_keeps_a_runaway_caption_whole(tmp_path, prediction):
    with pytest.warns(UserWarning, match="'long'.*written whole"):
        make_trainer(tmp_path, CaptionWriter(tmp_path / "c.json")).predict(
            Predictor(), loader([{"ids": "long", "captions": prediction}])
        )
    assert json.dumps(RUNAWAY) in (tmp_path / "c.json").read_text()


@pytest.mark.parametrize(
    ("rows", "inputs", "expected"),
    [
        ([[A, RING, END, BLUE], [-100, RED, PAD, -100]], None, ["a ring", "red"]),
        ([[END, A, RING, END]], None, ["a ring"]),
        ([[PAD, BLUE, A, RING], [BLUE, BLUE, END, PAD]], [[PAD, BLUE], [BLUE, BLUE]], ["a ring", ""]),
        ([[USER, BLUE, END, ASSISTANT, RING, END]], [[USER, BLUE, END, ASSISTANT]], ["ring"]),
        ([[A, RING, END, PAD]], [[A, RING, END]], ["a ring"]),
        ([[PAD, A, RING]], [[A]], ["a ring"]),
    ],
    ids=["ends and padding", "BART", "prompt", "chat prompt", "ground truth", "encoder's input"],
)
def test_token_ids_become_captions(rows, inputs, expected):
    assert TokenDecoder(make_tokenizer())(rows, input_ids=inputs) == expected


def test_a_step_may_return_token_ids(tmp_path):
    class Generating(Scripted):
        def validation_step(self, batch, batch_idx):
            return {"captions": torch.cat([batch["input_ids"], torch.tensor([[A, RING, END, -100]])], 1)}

        predict_step = validation_step

    data = loader([{"ids": "x", "input_ids": torch.tensor([BLUE]), "references": ["a ring"]}])
    evaluator = CaptionEvaluator(metrics=["rouge_l"], decode=make_tokenizer())
    trainer = make_trainer(tmp_path, evaluator, CaptionWriter(tmp_path / "c.json", decode=make_tokenizer()))
    trainer.validate(Generating(), data, verbose=False)
    trainer.predict(Generating(), data)
    assert evaluator.last_report.captions == load_predictions(tmp_path / "c.json") == {"x": "a ring"}
    with pytest.raises(TypeError, match="decode=tokenizer"):
        make_trainer(tmp_path, CaptionEvaluator(metrics=["rouge_l"])).validate(Generating(), data)


def test_logits_and_a_wrong_decoder_are_refused():
    with pytest.raises(TypeError, match="not logits"):
        TokenDecoder(make_tokenizer())(torch.zeros(1, 2, 3))
    with pytest.raises(TypeError, match="decode takes a tokenizer"):
        TokenDecoder("gpt2")
    with pytest.raises(ValueError, match="got 2 rows of token ids and returned 1"):
        TokenDecoder(lambda rows: ["a"])([[1], [2]])


def test_captions_that_cider_cannot_rank_get_one_warning_in_all_epochs(tmp_path):
    wordy = [{**one, "captions": one["references"][0] + " and so on" * 20} for one in SAMPLES]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make_trainer(tmp_path, CaptionEvaluator(metrics=METRICS), max_epochs=2).fit(Scripted(), loader(), loader(wordy))
    (message,) = [str(warning.message) for warning in caught if "cannot rank" in str(warning.message)]
    assert "11 of 11" in message
    assert "rouge_l" in message


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("caption", ["", " \n", "!!", "<think>", "\x00\ud83d", "ab" * 60_000], ids=range(6))
def test_no_caption_ends_a_job(tmp_path, caption):
    evaluator, monitor = CaptionEvaluator(metrics=METRICS, intervals=True), RewardMonitor()
    trainer = make_trainer(tmp_path, evaluator, monitor, CaptionWriter(tmp_path / "c.json", clean=False))
    data = loader([{**one, "captions": caption} for one in SAMPLES[:2]])
    trainer.fit(returning({"captions": [[caption] * 2]}), loader(), data)
    trainer.predict(Predictor(), data)
    assert evaluator.last_report.corpus["rouge_l"] == 0
    assert Report.load(*tmp_path.glob("captions/*.report.json")) == evaluator.last_report
    assert "train/captions/length" in monitor.last_values
    assert [row["caption"] for row in json.loads((tmp_path / "c.json").read_text())] == [caption] * 2
