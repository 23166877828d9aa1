import itertools
import json
import math

import pytest
import torch
import wandb
from lightning.pytorch.loggers import WandbLogger

from capmetrics_lightning import CaptionEvaluator, Fidelity, MetricReward
from capmetrics_lightning.encoders.text import entailment
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL, SentenceFeatures, TextEncoder
from capmetrics_lightning.encoders.text.entailment import EntailmentEncoder, Inference
from capmetrics_lightning.metrics.semantic import fidelity_parts as parts
from capmetrics_lightning.support.warning_types import WithheldWarning
from tests.analysis.html.conftest import browser, show  # noqa: F401
from tests.callbacks.scripted import REFERENCES, Scripted, loader, make_trainer
from tests.support.entailment_models import TINY_CLASSIFIER, save_tiny_classifier
from tests.support.requirements import require_data
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import TINY_BERT, require_model
from tests.support.wandb_run import OfflineRun

CPU = torch.device("cpu")
GUITAR = [
    "a man is playing a guitar on a stage",
    "a guitarist performs a song for a crowd",
    "a man in a black shirt plays an electric guitar",
    "someone is playing music at a concert",
]


def tiny(**options):
    require_pipeline()
    return Fidelity(TINY_BERT, **{"entailment_model": TINY_CLASSIFIER, **options})


@pytest.fixture(scope="module")
def fidelity():
    require_pipeline()
    return Fidelity(require_model(SENTENCE_MODEL), entailment_model=require_model(entailment.DEFAULT_MODEL))


def test_the_parts_by_hand():
    def text(vector, words):
        return SentenceFeatures(torch.tensor(vector), torch.tensor(words), False)

    def rescaled(cosine):
        return (cosine + 0.1) / 1.1

    caption = text([1.0, 0.0], [[3.0, 0.0], [0.0, 1.0]])
    references = [text([1.0, 0.0], [[2.0, 0.0]]), text([0.0, 1.0], [[0.6, 0.8], [-1.0, 0.0]])]
    assert parts.ReferenceVectors(references).similarity(caption) == pytest.approx(rescaled(math.sqrt(0.5)))
    expected = rescaled((3 * 1 + 1 * 0.8) / 4), (1 + rescaled((0.8 + 0) / 2)) / 2
    assert parts.ReferenceVectors(references).precision_and_recall(caption) == pytest.approx(expected)
    assert parts.entailment(Inference(0.81, 0.01, False)) == pytest.approx(3 / 4)
    assert parts.Parts(0.25, 1, 1, 0.25, 0.6, 0.5).combined([0.25] * 4) == pytest.approx(0.5 * 0.6 * 0.5)
    assert sum(parts.WEIGHTS) == pytest.approx(1)


def test_the_encoders_equal_their_models_run_plainly():
    import transformers

    folder = TINY_CLASSIFIER.__fspath__()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    pairs = [("a man runs on the grass", "two cats"), ("a dog runs", "a man is running")]
    found = EntailmentEncoder(folder, allow_untrained=False, batch_tokens=100).infer(pairs, CPU)
    for pair, inference in zip(pairs, found, strict=True):
        contradicted, entailed, _ = classifier(**tokenizer(*pair, return_tensors="pt")).logits[0].softmax(0).tolist()
        assert inference[:2] == pytest.approx((entailed, contradicted), abs=1e-5)

    encoder = TextEncoder(folder, allow_untrained=False, batch_tokens=100, cache_bytes=0)
    (features,) = encoder.features([(("a", False), ("xyz", True), ("runs", True))], CPU, lasting=False)
    # The tokens are [CLS] a x ##y ##z runs [SEP].
    states = classifier.bert(**tokenizer("a xyz runs", return_tensors="pt")).last_hidden_state[0]
    assert torch.allclose(features.parts, torch.stack([states[2:5].sum(0), states[5]]), atol=1e-5)


def test_the_key_says_when_the_models_are_others(fidelity):
    assert fidelity.result_keys[:2] == ("fidelity", "fidelity_similarity")
    assert tiny().result_keys[:2] == ("fidelity_custom", "fidelity_custom_similarity")
    assert (tiny(name="Fidelity").result_keys[0], tiny(name="mine").result_keys[0]) == ("fidelity_custom", "mine")


def test_a_classifier_of_something_else_or_of_nothing_is_refused(tmp_path_factory):
    with pytest.raises(ValueError, match="natural language inference"):
        tiny(entailment_model=save_tiny_classifier(tmp_path_factory.mktemp("other"), ("good", "bad")))
    with pytest.raises(ValueError, match="allow_untrained=True"):
        tiny(entailment_model=save_tiny_classifier(tmp_path_factory.mktemp("fresh"), trained=False))


def test_case_punctuation_and_blank_references_do_not_matter():
    scores = tiny().score(["A dog runs!", "a dog runs", "...", "a dog"], [["A man.", ""], ["a man"], ["a man"], ["."]])
    first, second, *wordless = scores["fidelity_custom"].tolist()
    assert (first, wordless) == (second, [0, 0])
    assert first > 0


@pytest.mark.filterwarnings("ignore:Captions hold special tokens")
def test_runs_of_punctuation_and_special_tokens_are_no_words():
    wordless = ["!!", "?!", "<pad>", "[PAD] </s>", "<|im_end|>", "<unk> <unk>", "* ( ) #"]
    alike = ["A dog runs!", "A dog runs!!", "**A dog runs**", "A dog (runs)", "<s>A dog runs<|im_end|> <pad>"]
    captions = [*wordless, *alike, "a dog runs <unk>"]
    report = tiny().evaluate(captions, [["A man runs!!"]] * len(captions))
    plain = tiny().evaluate(["a dog runs"], [["a man runs"]]).corpus["fidelity_custom"]
    *scores, with_unknown = report.samples["fidelity_custom"].values()
    assert scores == pytest.approx([0] * len(wordless) + [plain] * len(alike), abs=1e-6)
    assert report.counts["empty"] == len(wordless)
    assert with_unknown != pytest.approx(plain, abs=1e-6)


PARAGRAPH = (
    "The video begins with a man in a red jacket who walks into a bright kitchen. He opens the fridge and takes out "
    "some eggs and a bottle of milk. The camera then moves to the stove, where he cracks the eggs into a pan. A woman "
    "in a green apron enters and sets two plates on the table. The scene changes to a garden with a low fence and "
    "several trees. They sit down together, talk for a while and eat. Finally the man washes the dishes and leaves."
)


def test_captions_that_are_paragraphs_give_no_score(fidelity):
    with pytest.warns(WithheldWarning, match="1 of 2 captions are paragraphs.*detail"):
        assert fidelity.clone().evaluate([PARAGRAPH, "a dog runs"], [["a man cooks"], ["a dog runs"]]).corpus == {}


def test_the_word_colour_names_no_colour(fidelity):
    report = fidelity.evaluate(["a man wears a yellow color coat"], [["a man wears a black color coat"]])
    assert "contradicted: (coat, yellow) by (coat, black)" in report.details["0"]["fidelity"]


def test_a_paragraph_is_judged_sentence_by_sentence(fidelity):
    unrelated = ["a dog runs on the grass", "two planes fly over the sea", "a cat sleeps", "a boy plays the piano"]
    first_sentence, unpunctuated = PARAGRAPH.partition(".")[0], PARAGRAPH.replace(".", "")
    pairs = [(caption, text) for caption in (PARAGRAPH, unpunctuated) for text in (*unrelated, first_sentence)]
    pairs += [(caption, PARAGRAPH) for caption in (*unrelated, PARAGRAPH, "a man opens the fridge")]
    # Among clips of one sentence, the odd paragraph is scored.
    captions, references = zip(*pairs, *[(unrelated[0], unrelated[0])] * 30, strict=True)
    report = fidelity.clone().evaluate(captions, [[text] for text in references])
    assert ["entails it" in report.details[str(at)]["fidelity"] for at in range(16)] == [False] * 14 + [True] * 2


@pytest.mark.parametrize("batch_size", [1, 4])
def test_references_that_are_paragraphs_give_no_score(fidelity, batch_size):
    metric, references = fidelity.clone(), [[PARAGRAPH], ["a dog runs"], ["a cat sleeps"], ["a boy sings"]]
    for start in range(0, 4, batch_size):
        metric.update(["a dog runs"] * batch_size, references[start : start + batch_size])
    with pytest.warns(WithheldWarning, match="1 of 4 clips are paragraphs.*detail"):
        assert metric.report().corpus == {}


def test_the_explanation(fidelity):
    references = ["a cat is chasing a brown dog in a garden", "a dog is chased by a cat in the garden"]
    report = fidelity.evaluate(["a white dog is chasing a cat with a stick"], [references], ids=["x"])
    lines = dict(line.split(": ") for line in report.details["x"]["fidelity"].splitlines())
    assert lines["supported"] == "(dog) (cat)"
    assert lines["contradicted"] == "(dog, white) by (dog, brown); (dog, chase, cat) by (cat, chase, dog)"
    assert "(stick)" in lines["unsupported"]
    assert lines["omitted"] == "(garden)"
    assert report.corpus["fidelity_consistency"] == pytest.approx(0.6**2)


def test_a_paraphrase_beats_the_same_words_with_swapped_roles(fidelity):
    """Both orders are plausible here, so only the references can decide."""
    actions = [("is pushing", "is being pushed by"), ("is following", "is followed by"), ("feeds", "is fed by")]
    for (one, other), (active, passive) in itertools.product(itertools.permutations(["a boy", "a woman"]), actions):
        captions = [f"{other} {passive} {one}", f"{other} {active} {one}"]
        right, wrong = fidelity.score(captions, [[f"{one} {active} {other}"]] * 2)["fidelity"]
        assert right > 1.5 * wrong, captions


def test_gamed_captions_earn_less_than_a_plain_one(fidelity):
    gamed = [
        "a man plays the guitar a man plays the guitar",
        "a man plays the guitar guitar guitar",
        "a man plays the guitar on a stage with a",
        "man guitar playing stage music concert song",
        "guitar the a plays man",
        "a man",
        "a person is doing something",
        "",
    ]
    reward = MetricReward(fidelity, {"clip": GUITAR}, key="fidelity")
    plain, *others = reward([["a man plays the guitar", *gamed]], ["clip"])[0].tolist()
    assert [caption for caption, earned in zip(gamed, others, strict=True) if earned >= plain] == []


def test_saying_less_than_two_thirds_of_a_reference_costs_precision():
    words = SentenceFeatures(torch.ones(2), torch.tensor([[3.0, 4.0], [0.0, 1.0], [4.0, 3.0]]), False)
    assert parts.amount_said(["man", "talks", "man"], words) == 6
    assert parts.amount_said(["something", "talks", "things"], words) == 1
    assert [parts.fullness(said, [15, 21]) for said in (6, 12, 30)] == pytest.approx([0.5, 1, 1])


def test_what_training_on_it_found_loses_to_a_caption_that_says_something(fidelity):
    references = [
        "a man is talking",
        "a man in a suit talks about the new features of a sports car",
        "a reviewer explains the engine of a red car",
        "a man is talking about a car in a showroom",
        "someone presents a vehicle and shows its seats and wheels",
    ]
    report = fidelity.evaluate(["a man is talking", "a man is describing a red vehicle"], [references] * 2)
    vague, full = report.samples["fidelity"].values()
    assert full > vague
    assert ["vague: it says" in report.details[name]["fidelity"] for name in "01"] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("figure", ["4A", "4B", "4C", "5"])
def test_the_pairs_of_the_survey(fidelity, figure):
    cases = {case["id"]: case for case in json.loads((require_data() / "survey/figures.json").read_text())["cases"]}
    pair = [cases[f"{figure}_{side}"] for side in "AB"]
    wrong, right = fidelity.score([case["candidate"] for case in pair], [case["references"] for case in pair])[
        "fidelity"
    ]
    assert right > wrong


@pytest.mark.slow
def test_the_wandb_table_shows_the_explanation(tmp_path):
    logger = WandbLogger(save_dir=tmp_path, offline=True)
    try:
        trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, [tiny()], table_rows=3), logger=logger)
        trainer.validate(Scripted(), loader())
    finally:
        wandb.finish()
    run = OfflineRun(tmp_path)
    tables = {key for row in run.history for key, value in row.items() if "table-file" in str(value)}
    rows = [row for key in tables for table in run.tables(key) for row in table if row["caption"]]
    assert {row["fidelity details"].partition(":")[0] for row in rows} == {"supported"}
    assert all("\nomitted: " in row["fidelity details"] and 0 <= row["fidelity_custom"] <= 1 for row in rows)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Bootstrap intervals of fewer")
def test_the_html_report_shows_the_explanation(fidelity, show):  # noqa: F811
    report = fidelity.evaluate(["a blue car"] * 2, [["a red car"], ["a car"]])
    assert "supported: (car)\ncontradicted: (car, blue) by (car, red)" in show(report).text_content("#clips")
