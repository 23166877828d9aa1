"""Rewards for timed text. The expected values are worked out by hand."""

import json
import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest

from capmetrics_lightning import (
    CIDErDReward,
    EventReferences,
    MetricReward,
    RewardMix,
    SODA_c,
    TimedFormatReward,
    TRLReward,
    VerlReward,
)

pytestmark = pytest.mark.filterwarnings("ignore::capmetrics_lightning.InputWarning")

TRUTH = [(0, 10, "A dog runs."), (10, 20, "It sleeps.")]
REFERENCES = EventReferences({"v": TRUTH}, durations={"v": 20})
NAMES = ["soda_c", "segment_f1"]


def text(events):
    return " ".join(f"{start} - {end} seconds, {caption}" for start, end, caption in events)


def rewards(name, references, *lists):
    return MetricReward(name, references)([list(map(text, lists))], ["v"])[0].tolist()


def test_values():
    lists = TRUTH, [(0, 6, "A dog runs.")], [(0, 10, "Rain."), (10, 20, "Snow.")], []
    assert rewards("soda_c", REFERENCES, *lists) == pytest.approx([1, 0.4, 0, 0])
    # An overlap of 0.6 passes two of the four thresholds.
    assert rewards("segment_f1", REFERENCES, *lists) == pytest.approx([1, 1 / 3, 1, 0])


@pytest.mark.parametrize("name", NAMES)
def test_copies_of_one_long_guess_do_not_take_one_true_event_each(name):
    references = {"v": [(0, 10, "A dog runs."), (10, 21, "A dog runs.")]}
    once, twice, moved = rewards(
        name,
        references,
        *([(0, 21, "A dog runs."), *more] for more in ([], [(0, 21, "A dog runs.")], [(1, 21, "A dog runs.")])),
    )
    assert once > 0
    assert max(twice, moved) < once


@pytest.mark.parametrize("name", NAMES)
def test_repeating_and_guessing_do_not_pay(name):
    generator = random.Random(0)

    def events():
        starts = sorted(generator.sample(range(50), generator.randint(1, 5)))
        return [(at, at + generator.randint(2, 30), generator.choice(["A dog runs.", "A cat runs."])) for at in starts]

    cover = [(at, at + size, "A dog runs.") for size in (5, 10, 20, 40) for at in range(0, 80 - size, size // 2)]
    for _ in range(60):
        annotations, own = [events(), events()], events()
        lists = own, own * 2, [*own, generator.choice(own)], annotations[0], annotations[0] + cover, cover
        plain, doubled, one_more, true, padded, covered = rewards(name, {"v": annotations}, *lists)
        assert max(doubled, one_more) <= plain
        assert true == pytest.approx(1)
        assert max(padded, covered) < 0.25


def test_the_share_that_is_well_formed():
    good = (0, 10, "A dog.")
    texts = [
        text(one) for one in ([good], [good, good], [good, (9, 5, "A.")], [good, (10, 99, "A.")], [good, (1, 2, "")])
    ]
    texts += ['[{"start": 0, "end": 5, "caption": "A."}, {"start": "soon", "end": 9, "caption": "B."}]']
    texts += ["A dog.", "<time=0> <time=9> A dog.", f"<think>9 - 5 seconds, No.</think>{text([good])}"]
    reward = pickle.loads(pickle.dumps(TimedFormatReward(REFERENCES)))
    assert reward([texts], ["v"])[0].tolist() == [1, 0.5, 0.5, 0.5, 0.5, 0.5, 0, 0, 1]
    assert TRLReward(TimedFormatReward())(completions=texts[2:4]) == [0.5, 1]


@pytest.mark.parametrize(
    "cell",
    [
        text(TRUTH),
        f"<answer>{text(TRUTH)}</answer>",
        [{"timestamp": f"00:{start:02}-00:{end}", "event": caption} for start, end, caption in TRUTH],
        TRUTH,
        [{"start": start, "end": end, "caption": caption} for start, end, caption in TRUTH],
        json.dumps([{"timestamp": [start, end], "sentence": caption} for start, end, caption in TRUTH]),
        {"duration": 20, "timestamps": np.array([[0, 10], [10, 20]]), "sentences": ["A dog runs.", "It sleeps."]},
    ],
    ids=["text", "answer", "clock", "triples", "objects", "json", "activitynet"],
)
def test_the_adapters_take_events_from_a_column(cell):
    completions = [f"<answer>{text(TRUTH)}</answer>", "0 - 6 seconds, A dog runs.", "A dog."]
    found = TRLReward("soda_c", references_column="events")(completions=completions, events=[cell] * 3)
    assert found == pytest.approx([1, 0.4, 0])
    assert VerlReward("soda_c")(solution_str=completions[1], ground_truth=cell)["score"] == pytest.approx(0.4)


def test_bins_take_the_duration_from_the_references():
    completion, cell = (
        "<0> <150> A dog runs. <150> <300> It sleeps.",
        {"duration": 20, "timestamps": [[0, 10], [10, 20]]},
    )
    cell["sentences"] = ["A dog runs.", "It sleeps."]
    metric = SODA_c(unit=300)
    assert MetricReward(metric, REFERENCES)([[completion]], ["v"]).item() == pytest.approx(1)
    assert TRLReward(metric, references_column="a")(completions=[completion], a=[cell]) == pytest.approx([1])


def test_in_a_mix_one_part_reads_the_times_and_another_the_words():
    paragraphs = {"v": ["A dog runs. It sleeps."], "w": ["Rain falls on two cats."]}
    parts = {"times": MetricReward("segment_f1", REFERENCES), "words": CIDErDReward(paragraphs)}
    reward = TRLReward(RewardMix(parts, {"times": 1, "words": 1}))
    assert reward(completions=[text(TRUTH), paragraphs["v"][0]], id=["v", "v"]) == pytest.approx([11, 10])


def test_broken_lines_junk_and_unfinished_reasoning_cost():
    form, good = TimedFormatReward(), text(TRUTH)
    lines = "0 - 10 seconds, A dog.\n10 - seconds, It sleeps.\n?? - 40 seconds, A man."
    unfinished = '<think>[{"start": 0, "end": 10, "caption": "A dog runs."}]'
    assert form([[lines, f"{'x' * 400}. {good}", unfinished]], ["v"])[0].tolist() == [1 / 3, 0.5, 0]
    assert MetricReward("soda_c", REFERENCES)([[unfinished, good + "狗" * 1000]], ["v"])[0].tolist() == pytest.approx(
        [0, 0.5], abs=0.01
    )


def test_references_without_times_are_refused():
    with pytest.raises(TypeError, match="needs references with times"):
        MetricReward("soda_c", {"v": ["A dog runs."]})


def test_steps_of_trls_trainer_raise_the_reward(tmp_path):
    from datasets import Dataset
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed
    from trl import GRPOConfig, GRPOTrainer

    pieces = ["<end>", "go", "0 - 10 seconds,", "10 - 20 seconds,", "9 - 5 seconds,", "A dog runs.", "It sleeps."]
    words = Tokenizer(models.WordLevel({piece: at for at, piece in enumerate(pieces)}, unk_token="go"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", pad_token="<end>")
    set_seed(0)
    size = {"n_positions": 16, "n_embd": 32, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    parts = {"soda_c": "soda_c", "times": "segment_f1", "form": TimedFormatReward()}
    mix = RewardMix(parts, {"soda_c": 1, "times": 0.5, "form": 0.1})
    settings = {"max_steps": 40, "learning_rate": 0.01, "max_completion_length": 4, "logging_steps": 1}
    settings |= {"per_device_train_batch_size": 16, "report_to": "none", "bf16": False, "gradient_checkpointing": False}
    trainer = GRPOTrainer(
        GPT2LMHeadModel(GPT2Config(vocab_size=len(pieces), **size)),
        reward_funcs=TRLReward(mix, references_column="solution"),
        args=GRPOConfig(tmp_path, use_cpu=True, lr_scheduler_type="constant", save_strategy="no", **settings),
        train_dataset=Dataset.from_dict({"prompt": ["go"] * 32, "solution": [text(TRUTH)] * 32}),
        processing_class=tokenizer,
    )
    trainer.train()
    soda = [row["rewards/mix/soda_c"] for row in trainer.state.log_history[:-1]]
    assert sum(soda[-5:]) > sum(soda[:5]) + 0.5


@pytest.mark.slow
def test_the_manuals_table(data):
    first, second = (EventReferences.load(data / f"activitynet/val_{number}.json") for number in (1, 2))
    videos = sorted(set(first) & set(second))

    def blind(*shares):
        caption, durations = "A man is seen speaking to the camera.", first.durations
        return lambda video: [(start * durations[video], end * durations[video], caption) for start, end in shares]

    systems = [lambda video: first[video][0], lambda video: second[video][0], lambda video: second[video][0] * 2]
    eighths = [(start / 8, end / 8) for start in range(8) for end in range(start + 1, 9)]
    systems += [blind((0, 1)), blind(*[(0, 1)] * 3), blind(*eighths), blind((0, 0.5), (0.5, 1))]
    manual = (Path(__file__).parents[2] / "docs/timed-text.md").read_text()
    for system, stated in zip(systems, re.findall(r"\| ([\d.]+) \| ([\d.]+) \|", manual), strict=True):
        texts = [[text((f"{start:.2f}", f"{end:.2f}", words) for start, end, words in system(one))] for one in videos]
        found = [MetricReward(name, first)(texts, videos).mean().item() for name in NAMES]
        assert found == pytest.approx(list(map(float, stated)), abs=6e-4)
