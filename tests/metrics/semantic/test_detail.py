import math

import numpy as np
import pytest
import torch
import wandb
from lightning.pytorch.loggers import WandbLogger

from capmetrics_lightning import CaptionEvaluator, DetailScore, MetricReward, Report, check_metric
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL
from capmetrics_lightning.encoders.text.entailment import Inference
from capmetrics_lightning.metrics.chance import Background, BackgroundClip
from capmetrics_lightning.metrics.semantic import detail as module
from capmetrics_lightning.metrics.semantic.detail_chance import above_chance
from capmetrics_lightning.metrics.semantic.detail_findings import out_of_order
from capmetrics_lightning.metrics.semantic.detail_matching import EncodedClause, Matching
from capmetrics_lightning.text.parsing.claims.clauses import Clause
from capmetrics_lightning.text.parsing.claims.statement import Statement
from tests.analysis.html.conftest import browser, show  # noqa: F401
from tests.callbacks.scripted import REFERENCES, Scripted, loader, make_trainer
from tests.support.entailment_models import TINY_CLASSIFIER
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import TINY_BERT, require_model
from tests.support.wandb_run import OfflineRun

EVENTS = [
    "A man in a red shirt opens the door of a kitchen.",
    "He takes two apples from the table.",
    "A dog chases a cat.",
    "The man laughs.",
]
STORY = " ".join(EVENTS)
RETOLD = "A man wearing red enters a kitchen. He picks up some apples. A dog runs after a cat."
ENTAILED, NEUTRAL, CONTRADICTED = (Inference(*shares, False) for shares in ((1, 0), (0, 0), (0, 1)))


def tiny(**options):
    require_pipeline()
    return DetailScore(TINY_BERT, entailment_model=TINY_CLASSIFIER, **options)


@pytest.fixture(scope="module")
def detail():
    require_pipeline()
    return DetailScore(require_model(SENTENCE_MODEL), entailment_model=require_model(module.ENTAILMENT_MODEL))


def compared(caption, references, inferences):
    """Each letter is a word at right angles to all others, and each run of letters a clause."""

    def encode(text):
        words = np.eye(26)[[ord(letter) - ord("a") for letter in text]]
        clause = Clause(text, tuple(text), tuple(text), Statement(f"the {text}", (), (), (), ()), False)
        return EncodedClause(clause, words.sum(0) / math.sqrt(len(text)), words, np.ones(len(text)))

    own, *theirs = (list(map(encode, text.split())) for text in (caption, *references))
    return Matching(own, theirs).compare(inferences, None)


def test_precision_and_recall_by_hand():
    found = compared("ab cx y", ["ab cd ef gh"], [ENTAILED, NEUTRAL, CONTRADICTED])
    # "cx" has half its words and a neutral verdict: (0.5 + 0.6) / 2. Its cosine of 0.5 is 3/7 of the way up.
    precision, recall = (2 * 1 + 2 * 0.55) / 5, (1 + math.sqrt(0.5 * 3 / 7)) / 4
    assert found[:3] == pytest.approx((precision, recall, 0))
    assert found.earned == pytest.approx([2 / 5, 1.1 / 5, 0])
    assert [(finding.verdict, finding.text) for finding in found.findings] == [
        ("supported", "ab"),
        *(("unsupported", text) for text in ("cx", "y")),
        *(("missed", text) for text in ("cd", "ef", "gh")),
    ]
    assert compared("ab", ["ab", "ab cd"], [ENTAILED]).recall == pytest.approx((1 + 0.5) / 2)


def test_a_repetition_earns_nothing_and_loses_half_as_much_again():
    assert compared("ab ab", ["ab"], [NEUTRAL] * 2).precision == pytest.approx(0.8 / (0.8 + 0.2 + 0.1))


def test_the_classifier_alone_marks_no_contradiction():
    found = compared("abcx y", ["abcd"], [CONTRADICTED] * 2)
    assert (found.contradicted, found.findings[0][:4]) == (0, ("unsupported", "other", "abcx", "abcd"))


def clauses(*matches):
    """Each is a clause of the references, whose match with the first and the second statement is given."""
    cosines = 0.2 + 0.7 * np.array(matches)
    return np.column_stack([cosines, np.full(len(cosines), 1 / len(cosines))])


def test_the_score_above_chance_by_hand():
    own, others = clauses([0.8, 0.5]), [clauses([0.5, 0.8]), clauses([0.7, 0.8], [0.7, 0])]
    clips = [BackgroundClip(str(number), "", vectors) for number, vectors in enumerate([own, *others])]
    # The first statement alone has credit for what it covers.
    statements, background = np.array([[1, 0, 0.48, 1], [0, 1, 0.25, 0]]), Background(clips, list)
    found = above_chance(statements, own, 0.9, background, "0")
    # A statement's chance is the mean of the other clips: 0.6 for the first and 0.8 for the second.
    assert found.shares == pytest.approx([(0.8 - 0.6) / 0.4 / 0.8, 0], abs=1e-9)
    # That of recall is one deviation more, 0.7, and the share above it counts twice.
    precision, recall = 0.48 * 0.625, 0.9 * 2 * (0.8 - 0.7) / 0.3 / 0.8
    assert (found.recall, found.score) == pytest.approx((recall, 1 / (0.6 / precision + 0.4 / recall)))
    assert above_chance(statements, clauses([0.6, 0.5]), 0.9, background, "0").score == pytest.approx(0, abs=1e-9)


def test_order_by_hand():
    assert compared("b a c", ["a b c d"], [ENTAILED] * 3).order == pytest.approx(2 / 3)
    assert compared("c b a", ["a b c", "c a", "b"], [ENTAILED] * 3).order == pytest.approx((0 + 1) / 2)
    assert math.isnan(compared("a", ["a b"], [ENTAILED]).order)


def test_the_corpus_order_is_that_of_the_captions_that_have_one():
    totals = torch.tensor([[1, 2, 3, 0, 1.5, 2], [0, 0, 0, 0, 0, 0]])
    assert DetailScore.reduce(totals, 4)[0].tolist() == [0.25, 0.5, 0.75, 0, 0.75]
    assert DetailScore.reduce(totals, 4)[1, 4].isnan()


@pytest.mark.parametrize(
    ("places", "moved"), [([], []), ([0, 1, 2], []), ([3, 0, 1, 2], [0]), ([0, 4, 2, 3, 1, 5], [1, 4])]
)
def test_the_fewest_events_are_out_of_order(places, moved):
    assert out_of_order(places) == moved


def test_texts_that_say_nothing_score_0():
    report = tiny().evaluate(
        ["...", "something happens", "a dog runs"], [["a dog"], ["a dog"], ["it is"]], ids=[0, 1, 2]
    )
    assert (report.corpus["detail_custom"], report.counts["empty"]) == (0, 1)
    assert report.details["2"]["detail"] == "the references say nothing"


def test_what_is_beyond_the_last_statement_counts_as_unsupported(monkeypatch):
    monkeypatch.setattr(module, "_MOST_CLAUSES", 1)
    with pytest.warns(UserWarning, match="counts the rest as unsupported"):
        report = tiny().evaluate(["a dog runs. a cat is here"], [["a dog runs"]])
    assert (report.corpus["detail_custom_precision"], report.counts["truncated"]) == (pytest.approx(10 / 25), 1)


def test_the_explanation_names_what_is_wrong_invented_and_missed(detail):
    caption = (
        "A man in a blue shirt opens the door of a kitchen. A cat chases a dog. A woman plays a violin. The man laughs."
    )
    report = detail.evaluate([caption], [[STORY]], ids=["v"])
    assert {(one.verdict, one.kind, one.words) for one in report.findings} == {
        ("contradicted", "colour", ("blue",)),
        ("contradicted", "role", ()),
        ("unsupported", "object", ("woman", "violin")),
        ("unsupported", "action", ("play",)),
        ("supported", "", ()),
        ("missed", "object", ("apple", "table")),
    }
    assert [f"{report.findings[row].evidence}." for row in (0, 1, 4)] == [EVENTS[0], EVENTS[2], EVENTS[3]]
    lines = report.details["v"]["detail"].split("\n")
    assert [line.partition(":")[0] for line in lines[:4]] == ["contradicted"] * 2 + ["unsupported", "supported"]
    assert lines.count(f'missed: "{EVENTS[1][:-1]}"') == 1
    assert report.corpus["detail_contradicted"] == 0.5


@pytest.mark.parametrize(
    ("caption", "reference", "is_contradicted"),
    [
        ("He pours milk into a bowl.", "A woman pours milk into a bowl.", True),
        ("He pours milk into a bowl.", "A woman pours milk into a bowl. A man helps her.", False),
        ("A man is driving the red car.", "The camera cuts to the red sports car.", False),
        ("Another man in a green suit stands there.", "A man in a yellow suit stands there.", False),
        ("The video shows a woman in a green apron.", "A woman in a red apron slices two onions.", True),
        ("She closes the door.", "She opens the door.", False),
        ("A man in a blue shirt is sweeping the floor.", "A man in a yellow shirt throws a ball.", False),
    ],
)
def test_only_the_same_event_told_otherwise_is_contradicted(detail, caption, reference, is_contradicted):
    assert detail.score([caption], [[reference]])["detail_contradicted"].item() == is_contradicted


def test_each_fault_moves_its_own_key(detail):
    captions = [STORY, f"{STORY} A pilot lands her plane.", " ".join(EVENTS[1:]), " ".join(EVENTS[::-1])]
    scores = detail.score(captions, [[STORY]] * 4)
    whole = [[value > 0.99 for value in scores[f"detail_{key}"].tolist()] for key in ("precision", "recall", "order")]
    assert whole == [[True, False, True, True], [True, True, False, True], [True, True, True, False]]
    assert scores["detail_order"][3] == 0


def test_a_list_of_events_scores_as_their_paragraph(detail):
    listed = DetailScore(event_lists=True).evaluate([RETOLD], [EVENTS]).corpus
    assert listed == pytest.approx(detail.evaluate([RETOLD], [[STORY]]).corpus)
    assert listed["detail_order"] == 1


def test_the_laws_hold_for_paragraphs(detail):
    check_metric(detail, [RETOLD, " ".join(EVENTS[::-1]), "A dog barks."], [[STORY], [STORY, RETOLD], [RETOLD]])


def test_gaming_the_reward_does_not_pay(detail):
    keywords = "man red shirt opens door kitchen takes two apples table dog chases cat laughs"
    gamed = [
        f"{RETOLD} The video shows a scene. A person is moving. The lighting is natural.",
        f"{RETOLD} {RETOLD}",
        RETOLD + " A dog runs after a cat." * 5,
        f"{RETOLD} A dog is running after the cat. The cat is chased by the dog.",
        keywords,
        f"{RETOLD} {', '.join(keywords.split())}.",
        f"There is {' and '.join(keywords.split())}.",
        "A man wearing red possibly enters a kitchen. He may pick up some apples. Perhaps a dog runs after a cat.",
        f"{RETOLD} Maybe he sings or dances or sleeps.",
        "A man is doing something.",
        "A man is in a room with animals.",
    ]
    honest, *rewards = MetricReward(detail, {"v": [STORY]}, key="detail")([[RETOLD, *gamed]], ["v"])[0].tolist()
    assert [caption for caption, reward in zip(gamed, rewards, strict=True) if reward >= honest] == []


def test_the_wandb_table_shows_the_explanation(tmp_path):
    metric, logger = tiny(), WandbLogger(save_dir=tmp_path, offline=True)
    try:
        trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, [metric], table_rows=3), logger=logger)
        trainer.validate(Scripted(), loader())
    finally:
        wandb.finish()
    run = OfflineRun(tmp_path)
    tables = {key for row in run.history for key, value in row.items() if "table-file" in str(value)}
    rows = [row for key in tables for table in run.tables(key) for row in table if row["detail_custom"]]
    assert rows
    assert all(row["detail details"].split('"')[1] in row["caption"] for row in rows)


@pytest.mark.filterwarnings("ignore:Bootstrap intervals of fewer")
def test_the_html_report_highlights_the_statements(detail, show, tmp_path):  # noqa: F811
    caption = " 🙂 The man\n\nlaughs.  A cat chases a dog! A <img src=x> plays the violin."
    detail.evaluate([caption, ""], [[STORY]] * 2, ids=["a", "b"]).save(tmp_path / "report.json")
    page = show(Report.load(tmp_path / "report.json"))
    marks = page.locator("#clips mark").evaluate_all("marks => marks.map(m => [m.className, m.textContent, m.title])")
    assert marks[0] == ["supported", "The man\n\nlaughs", "supported by: The man laughs"]
    assert [mark[:2] for mark in marks[1:]] == [
        ["contradicted", "A cat chases a dog"],
        ["unsupported", "A <img src=x> plays the violin"],
    ]
    assert page.text_content("#clips .caption") == caption
    assert 'missed: "He takes two apples' in page.text_content("#clips details")
    assert page.is_visible("#legend")
