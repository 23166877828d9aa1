"""One row for each registered metric. Every test in this folder runs on every row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import pytest

from capmetrics_lightning.scoring.registry import metric_class
from tests.support.entailment_models import SURE_CLASSIFIER, TINY_CLASSIFIER
from tests.support.judges import word_judge
from tests.support.learned_weights import TOY_LCEVAL, TOY_NNEVAL, require_medium_pipeline
from tests.support.picture_models import TINY_LEIC, TINY_RESNET, TINY_UMIC, TINY_VILT
from tests.support.samples import GAMED, arguments, make_samples, said_in
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import KEEN_BERT, TINY_BERT, TINY_ROBERTA
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_detr import TINY_DETR
from tests.support.tiny_faier import TINY_FAIER, word_triples
from tests.support.tiny_siglip import KEEN_SIGLIP, TINY_SIGLIP
from tests.support.word_vectors import SAMPLE_VECTORS


@dataclass(frozen=True)
class Row:
    """``other`` holds options that change the scores; ``options`` holds what the metric needs to run in a test.

    ``require`` skips the test on a machine that lacks something. Only keys that end in one of ``undefined`` may be NaN.
    """

    other: dict
    options: dict = field(default_factory=dict)
    tolerance: float = 1e-12
    require: Callable = lambda: None
    # The endings of keys that need no other clips though the metric does, and of those that the samples never move.
    of_the_clip_alone: tuple = ()
    constant: tuple = ()
    undefined: tuple = ()


_ASKED = [
    {"question": "Who?", "options": ["man", "woman", "dog", "cats", "people"], "answer": "A", "type": "Who"},
    {"question": "Where?", "options": ["kitchen", "grass", "stage", "a"], "answer": "D", "type": "Where"},
]
QUESTIONS = {sample["ids"]: _ASKED for sample in make_samples(64)}

TABLE = {
    "bleu": Row(other={"tokenizer": "none"}),
    "meteor": Row(other={"tokenizer": "none"}),
    "meteor_2005": Row(other={"tokenizer": "none"}),
    "rouge_l": Row(other={"beta": 1.0}),
    "rouge_n": Row(other={"n": 1}, options={"name": "rouge_n"}),
    "rouge_w": Row(other={"exponent": 2}),
    "rouge_s": Row(other={"max_skip": 1}),
    "cider_d": Row(other={"sigma": 2.0}),
    "cider_r": Row(other={"tokenizer": str.split}),
    "cider_plain": Row(other={"tokenizer": str.split}),
    "bertscore": Row(other={"idf": True}, options={"model": TINY_BERT, "layer": 1}, tolerance=1e-5),
    "smurf": Row(
        other={"grammar_model": TINY_ROBERTA},
        options={"style_model": TINY_ROBERTA, "grammar_model": TINY_BERT},
        tolerance=1e-5,
    ),
    "wmd": Row(other={"normalize": False}, options={"vectors": SAMPLE_VECTORS}),
    "wembsim": Row(other={"combine": "max"}, options={"vectors": SAMPLE_VECTORS}),
    "spice": Row(
        other={"synonyms": False},
        require=require_pipeline,
        undefined=("_object", "_attribute", "_relation", "_color", "_count", "_size"),
    ),
    "chair": Row(other={"synonyms": {"man": ["woman"]}}, options={"objects": ["man", "dog", "cat", "bike", "guitar"]}),
    "clip_score": Row(other={"middle": True}, options={"model": TINY_CLIP}, tolerance=1e-5),
    "ref_clip_score": Row(other={"prefix": ""}, options={"model": TINY_CLIP}, tolerance=1e-5),
    "siglip_score": Row(other={"middle": True}, options={"model": TINY_SIGLIP}, tolerance=1e-5),
    "emscore": Row(other={"idf": "words"}, options={"model": TINY_CLIP}, tolerance=1e-5),
    "emscore_ref": Row(other={"num_frames": 2}, options={"model": TINY_CLIP}, tolerance=1e-5),
    "pac_score": Row(other={"weight": 2.5}, options={"checkpoint": TINY_CLIP, "num_frames": 10}, tolerance=1e-5),
    "video_pac_score": Row(other={"with_references": True}, options={"checkpoint": TINY_CLIP}, tolerance=1e-5),
    "audiovisual": Row(
        other={"num_frames": 2},
        options={"model": KEEN_SIGLIP, "transcripts": said_in, "text_model": KEEN_BERT},
        tolerance=1e-5,
    ),
    "sentence_similarity": Row(other={"model": TINY_ROBERTA}, options={"model": TINY_BERT}, tolerance=1e-5),
    "fidelity": Row(
        other={"model": TINY_ROBERTA},
        options={"model": TINY_BERT, "entailment_model": TINY_CLASSIFIER},
        tolerance=1e-5,
        require=require_pipeline,
    ),
    "visual_fidelity": Row(
        other={"with_references": False},
        options={"model": KEEN_SIGLIP, "text_model": TINY_BERT, "entailment_model": TINY_CLASSIFIER},
        tolerance=1e-5,
        require=require_pipeline,
    ),
    "detail": Row(
        other={"model": TINY_ROBERTA},
        options={"model": KEEN_BERT, "entailment_model": SURE_CLASSIFIER},
        tolerance=1e-5,
        require=require_pipeline,
        undefined=("_order",),
        of_the_clip_alone=("_precision", "_contradicted", "_order"),
        constant=("_contradicted",),
    ),
    "vifidel": Row(
        other={"with_references": True}, options={"vectors": SAMPLE_VECTORS, "detector": TINY_DETR, "threshold": 0.3}
    ),
    "tiger": Row(other={"num_frames": 2}, options={"model": TINY_CLIP}, tolerance=1e-5),
    "reo": Row(other={"with_references": True}, options={"model": TINY_CLIP}, tolerance=1e-5),
    "faier": Row(
        other={"with_references": True},
        options={"weights": TINY_FAIER, "detector": TINY_DETR, "parser": word_triples},
        tolerance=1e-5,
    ),
    "vilbertscore": Row(other={"num_frames": 2}, options={"model": TINY_VILT}, tolerance=1e-5),
    "leic": Row(
        other={"num_frames": 2}, options={"model": TINY_RESNET, "weights": TINY_LEIC, "width": 8}, tolerance=1e-5
    ),
    "umic": Row(other={"num_frames": 2}, options={"model": TINY_VILT, "weights": TINY_UMIC}, tolerance=1e-5),
    "nneval": Row(other={"weights": TOY_NNEVAL}, require=require_medium_pipeline),
    "lceval": Row(other={"weights": TOY_LCEVAL}, require=require_medium_pipeline),
    "clair": Row(other={"max_characters": 12}, options={"judge": word_judge, "name": "clair"}),
    "autodq": Row(other={"max_characters": 12}, options={"judge": word_judge, "name": "autodq"}),
    "vdc": Row(other={"max_characters": 12}, options={"judge": word_judge, "name": "vdc"}),
    "caption_qa": Row(
        other={"max_characters": 4}, options={"judge": word_judge, "questions": QUESTIONS, "name": "caption_qa"}
    ),
    "checklist": Row(
        other={"max_characters": 12}, options={"judge": word_judge, "name": "checklist"}, constant=("_wrong",)
    ),
    "rubric": Row(other={"scale": (0, 9)}, options={"judge": word_judge, "criterion": "It is true."}),
    "dense": Row(other={"thresholds": [0.5]}),
    "soda_c": Row(other={"annotations": "best"}),
    "segment_f1": Row(other={"thresholds": [0.5]}),
    "paragraph": Row(other={"sort_by_time": True}),
    "length": Row(other={"tokenizer": "none"}),
    "distinct_captions": Row(other={"tokenizer": "none"}),
    "vocabulary": Row(other={"tokenizer": "none"}),
    "repeated_ngrams": Row(other={"n": 1}),
    "dangling_endings": Row(other={"words": ["the"]}),
    "novel_captions": Row(other={"training": ["a dog"]}, options={"training": [GAMED]}),
}

every_metric = pytest.mark.parametrize("name", TABLE)


def make(name, /, **options):
    TABLE[name].require()
    return metric_class(name)(**{**TABLE[name].options, **options})


def one_for_each(*members):
    """Return the first metric of each group that shares these methods and attributes, and so the code under test."""
    return list({tuple(getattr(metric_class(name), one) for one in members): name for name in reversed(TABLE)}.values())


@cache
def whole(name):
    """Return the report of the usual samples in one batch."""
    return make(name).evaluate(**arguments(make_samples(), metric_class(name)))


def as_floats(metric, result):
    """Return what ``compute`` or ``forward`` gave as a dict of floats."""
    return {key: value.item() for key, value in (result if isinstance(result, dict) else {metric.name: result}).items()}


def close(name, expected):
    return pytest.approx(expected, abs=TABLE[name].tolerance, rel=0, nan_ok=bool(TABLE[name].undefined))


def assert_same_scores(name, report, expected):
    assert report.corpus == close(name, expected.corpus)
    for key, scores in expected.samples.items():
        assert report.samples[key] == close(name, scores)
    assert (report.captions, report.details, report.signature) == (
        expected.captions,
        expected.details,
        expected.signature,
    )
    assert [one._replace(support=0) for one in report.findings] == [
        one._replace(support=0) for one in expected.findings
    ]
    assert bool(report.finding_kinds) == bool(metric_class(name).finding_kinds)
