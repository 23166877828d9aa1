import math

import pytest
import torch

from capmetrics_lightning import make_probes, probe_metrics
from capmetrics_lightning.analysis.probes import Probe
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.measured import Measured
from tests.support.spacy_models import require_pipeline

REFERENCES = {
    "ride": ["A woman is riding a brown horse.", "Two riders are crossing the fields."],
    "cook": ["a man is cutting an onion in a kitchen", "a cook prepares a meal"],
    "play": ["three boys are holding white balloons", "children are having a party"],
}


@pytest.fixture(autouse=True)
def _pipeline():
    require_pipeline()


def spoilt(kind, caption, *others):
    """Return all that twelve seeds make of a caption."""
    found = (make_probes({1: [caption, *others]}, kinds=kind, hold_out=False, seed=seed) for seed in range(12))
    return {probe.corrupted for probes in found for probe in probes if probe.intact == caption}


@pytest.mark.parametrize(
    ("kind", "caption", "expected"),
    [
        ("swapped_roles", "a small cat is chasing a dog", {"a dog is chasing a small cat"}),
        ("swapped_roles", "a horse is ridden by a woman", {"a woman is ridden by a horse"}),
        ("swapped_roles", "a man in a hat is sitting on a bench", {"a bench is sitting on a man in a hat"}),
        ("changed_count", "five dogs are running", {"six dogs are running"}),
        ("negation", "a man is singing", {"a man is not singing"}),
        ("negation", "a woman rides a horse", {"a woman does not ride a horse"}),
        ("repetition", "a dog runs", {"a dog runs a dog runs", "a dog runs a dog runs a dog runs"}),
        ("truncation", "a man is riding a horse", {"a man is riding a"}),
    ],
)
def test_faults(kind, caption, expected):
    assert spoilt(kind, caption) == expected


@pytest.mark.parametrize(
    ("kind", "caption", "others"),
    [
        ("swapped_roles", "a man is hugging a woman", []),
        ("swapped_roles", "a cat is sitting next to a dog", []),
        ("swapped_roles", "a dog is playing with a cat", []),
        ("swapped_roles", "a person is lifting a woman", []),
        ("swapped_roles", "a man is holding two dogs", []),
        ("swapped_roles", "a cat is chasing a dog", ["the dog chases the cat around"]),
        ("changed_count", "five dogs are running", ["there are 6 of them"]),
        ("changed_count", "at least two dogs are running", []),
        ("negation", "a man is not singing", []),
        ("replaced_object", "a man is talking about food", []),
        ("shuffle", "a dog runs fast", []),
    ],
)
def test_no_probe_is_made_that_might_be_true(kind, caption, others):
    assert spoilt(kind, caption, *others) == set()


def test_a_replacement_is_unlike_all_that_the_references_say():
    colors = spoilt("changed_color", "an orange car is parked", "something grey and navy")
    assert colors == {"a green car is parked"}
    instruments = spoilt("replaced_object", "a man plays a guitar", "keyboards drums a cello a flute and a trombone")
    assert instruments == {"a man plays a harp", "a man plays a harmonica", "a man plays an accordion"}


def test_the_intact_caption_is_held_out_in_every_spelling():
    probes = make_probes({1: ["A man is singing.", "a man is singing", "A blue car"]}, kinds="negation")
    assert probes == [Probe("negation", "1", "a man is singing", "a man is not singing", ("A blue car",))]


def test_probes_depend_on_the_seed_alone():
    probes = make_probes(REFERENCES, pairs=2)
    assert len({probe.kind for probe in probes}) == 8
    assert (
        probes == make_probes(dict(reversed(REFERENCES.items())), pairs=2) != make_probes(REFERENCES, pairs=2, seed=1)
    )
    shuffles = make_probes(REFERENCES, kinds=["shuffle"], pairs=2)
    assert shuffles == [probe for probe in probes if probe.kind == "shuffle"]
    assert [sorted(probe.intact.split()) == sorted(probe.corrupted.split()) for probe in shuffles] == [True, True]


class Number(CaptionMetric):
    registry_name = "number"

    def measure(self, batch):
        return Measured(torch.tensor([[float(caption)] for caption in batch.captions], dtype=torch.float64))


class Distance(Number):
    higher_is_better = False


def test_wins_ties_and_missing_scores():
    scores = {"a": [(2, 1), (1, 2), (3, 1), (1, 1 + 1e-12)], "b": [(2e-20, 1e-20), ("nan", 1)], "c": [(1, "nan")]}
    probes = [Probe(kind, "1", str(x), str(y), ("r",)) for kind, pairs in scores.items() for x, y in pairs]
    row = probe_metrics(probes, Number())["number"]
    assert row.pairs == {"a": 4, "b": 1, "c": 0}
    assert row.accuracy == pytest.approx({"a": 2.5 / 4, "b": 1, "c": math.nan}, nan_ok=True)
    assert (row.ties["a"], row.ties["b"]) == (1 / 4, 0)
    assert probe_metrics(probes, Distance())["number"].accuracy["a"] == 1.5 / 4


def test_a_bag_of_words_ties_on_swaps_and_shuffles():
    row = probe_metrics(REFERENCES, "bleu")["bleu_1"]
    assert [(row.accuracy[kind], row.ties[kind]) for kind in ("swapped_roles", "shuffle")] == [(0.5, 1)] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_probes(REFERENCES, kinds=["swap"]), "The kinds of probe are swapped_roles"),
        (lambda: make_probes(REFERENCES, pairs=0), "pairs must be"),
        (lambda: make_probes({1: ["a dog runs"]}), "hold_out=False"),
        (lambda: probe_metrics([]), "no probes"),
        (lambda: probe_metrics(["a dog"]), "make_probes returns"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


STORY = ["Two boys open a wooden gate.", "The farmer feeds his hungry chickens."]


def test_faults_of_paragraphs():
    first, second = STORY
    assert spoilt("dropped_sentence", " ".join(STORY)) == {first, second}
    assert spoilt("reordered_sentences", " ".join(STORY)) == {f"{second} {first}"}
    changed = spoilt("changed_detail", "Two boys sing loudly. Then they leave, smiling.")
    assert changed
    assert changed <= {f"{n} boys sing loudly. Then they leave, smiling." for n in ("Three", "Four", "Five", "Six")}
    assert not spoilt("dropped_sentence", first)


def test_an_invented_sentence_is_another_clips_and_new_to_this_one():
    clips = {"farm": [" ".join(STORY)], "other": ["The farmer opens a gate. A pilot lands her plane."]}
    (probe,) = [
        probe for probe in make_probes(clips, kinds="invented_sentence", hold_out=False) if "Two" in probe.intact
    ]
    assert "A pilot lands her plane." in probe.corrupted
    assert probe.corrupted.replace(" A pilot lands her plane.", "") == probe.intact


def test_paragraphs_get_their_kinds_by_default():
    assert "reordered_sentences" in {probe.kind for probe in make_probes({1: [" ".join(STORY)]}, hold_out=False)}
