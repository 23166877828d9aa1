"""Metrics by name. A metric's module is imported only when the metric is asked for."""

import difflib
import importlib
from collections import Counter
from collections.abc import Sequence

from capmetrics_lightning.metrics.base import CaptionMetric

METRICS = {
    "bleu": "lexical.bleu.BLEU",
    "meteor": "lexical.meteor.METEOR",
    "meteor_2005": "lexical.meteor_2005.METEOR2005",
    "rouge_l": "lexical.rouge_l.RougeL",
    "rouge_n": "lexical.rouge_n.RougeN",
    "rouge_w": "lexical.rouge_w.RougeW",
    "rouge_s": "lexical.rouge_s.RougeS",
    "cider_d": "lexical.cider.CIDErD",
    "cider_plain": "lexical.cider.CIDErPlain",
    "bertscore": "semantic.bertscore.BERTScore",
    "smurf": "semantic.smurf.SMURF",
    "wmd": "semantic.wmd.WMD",
    "wembsim": "semantic.wembsim.WEmbSim",
    "spice": "semantic.spice.SPICE",
    "sentence_similarity": "semantic.sentence_similarity.SentenceSimilarity",
    "fidelity": "semantic.fidelity.Fidelity",
    "clip_score": "visual.clip_score.CLIPScore",
    "ref_clip_score": "visual.clip_score.RefCLIPScore",
    "emscore": "visual.emscore.EMScore",
    "emscore_ref": "visual.emscore.EMScoreRef",
    "pac_score": "visual.pac_score.PACScore",
    "vifidel": "visual.vifidel.VIFIDEL",
    "tiger": "visual.tiger.TIGEr",
    "reo": "visual.reo.REO",
    "vilbertscore": "visual.vilbertscore.ViLBERTScore",
    "nneval": "learned.nneval.NNEval",
    "lceval": "learned.lceval.LCEval",
    "leic": "learned.leic.LEIC",
    "faier": "learned.faier.FAIEr",
    "umic": "learned.umic.UMIC",
    "dense": "dense.activitynet.DenseCaptionScores",
    "soda_c": "dense.soda.SODA_c",
    "paragraph": "dense.paragraph.ParagraphScores",
    "length": "diagnostic.length.CaptionLength",
    "distinct_captions": "diagnostic.distinct_captions.DistinctCaptions",
    "vocabulary": "diagnostic.vocabulary.VocabularySize",
    "repeated_ngrams": "diagnostic.repeated_ngrams.RepeatedNgrams",
    "dangling_endings": "diagnostic.dangling_endings.DanglingEndings",
    "novel_captions": "diagnostic.novel_captions.NovelCaptions",
}
DEFAULT_METRICS = ("bleu", "meteor", "rouge_l", "cider_d")


def metric_class(name: str) -> type[CaptionMetric]:
    """Return the class with this registry name."""
    if name.lower() == "cider":
        raise ValueError(
            f"The name {name!r} is ambiguous. Use 'cider_d' for what papers and pycocoevalcap call CIDEr, or "
            "'cider_plain' for the variant without clipping and length penalty."
        )
    if name not in METRICS:
        close = difflib.get_close_matches(name.lower(), METRICS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"Unknown metric {name!r}.{hint} The metrics are: {', '.join(METRICS)}.")
    module, _, attribute = METRICS[name].rpartition(".")
    found: type[CaptionMetric] = getattr(importlib.import_module(f"{__package__}.{module}"), attribute)
    return found


def make_metrics(choices: Sequence[str | CaptionMetric] | str | CaptionMetric | None) -> list[CaptionMetric]:
    """Turn names into metrics with default settings, and check that no two of them share a name or a key."""
    if choices is None:
        choices = DEFAULT_METRICS
    metrics = []
    for choice in choices if isinstance(choices, Sequence) and not isinstance(choices, str) else [choices]:
        if not isinstance(choice, str | CaptionMetric):
            raise TypeError(
                f"metrics takes a list of names such as 'cider_d' and instances such as CIDErD(), not {choice!r:.80}."
            )
        metrics.append(metric_class(choice)() if isinstance(choice, str) else choice)
    if not metrics:
        raise ValueError("metrics is empty. Name at least one, or leave it out to get the default ones.")
    names = Counter(name for metric in metrics for name in {metric.name, *metric.result_keys})
    for name, count in names.items():
        if count > 1:
            raise ValueError(f"Two metrics report under {name!r}. Give one of them another name=.")
    return metrics


def choose_key(metric: CaptionMetric, key: str | None, role: str) -> str:
    """Return the result key that a ``key=`` option names. A metric with one score needs none."""
    keys = metric.result_keys
    if key is None and len(keys) == 1:
        return keys[0]
    if key is None or key not in keys:
        kind = type(metric).__name__
        raise ValueError(f"Choose which score of {kind} is the {role}: key must be one of {keys}, not {key!r}.")
    return key
