"""Metrics by name: ours, those of installed packages, and ``module:name``. Each is imported when it is asked for."""

import difflib
import pkgutil
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import Any

from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.function import FunctionMetric, is_plain_callable
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.pickling import is_building_from_file

# LightningCLI tries these in order.
MetricLike = str | CaptionMetric | Callable[..., Any]

ENTRY_POINT_GROUP = "capmetrics_lightning.metrics"
METRICS = {
    "bleu": "lexical.bleu.BLEU",
    "meteor": "lexical.meteor.METEOR",
    "meteor_2005": "lexical.meteor_2005.METEOR2005",
    "rouge_l": "lexical.rouge_l.RougeL",
    "rouge_n": "lexical.rouge_n.RougeN",
    "rouge_w": "lexical.rouge_w.RougeW",
    "rouge_s": "lexical.rouge_s.RougeS",
    "cider_d": "lexical.cider.CIDErD",
    "cider_r": "lexical.cider_r.CIDErR",
    "cider_plain": "lexical.cider.CIDErPlain",
    "bertscore": "semantic.bertscore.BERTScore",
    "smurf": "semantic.smurf.SMURF",
    "wmd": "semantic.wmd.WMD",
    "wembsim": "semantic.wembsim.WEmbSim",
    "spice": "semantic.spice.SPICE",
    "chair": "semantic.chair.CHAIR",
    "sentence_similarity": "semantic.sentence_similarity.SentenceSimilarity",
    "fidelity": "semantic.fidelity.Fidelity",
    "detail": "semantic.detail.DetailScore",
    "clip_score": "visual.clip_score.CLIPScore",
    "ref_clip_score": "visual.clip_score.RefCLIPScore",
    "siglip_score": "visual.clip_score.SigLIPScore",
    "emscore": "visual.emscore.EMScore",
    "emscore_ref": "visual.emscore.EMScoreRef",
    "pac_score": "visual.pac_score.PACScore",
    "video_pac_score": "visual.pac_score.VideoPACScore",
    "audiovisual": "visual.audiovisual.AudioVisualScore",
    "vifidel": "visual.vifidel.VIFIDEL",
    "tiger": "visual.tiger.TIGEr",
    "reo": "visual.reo.REO",
    "vilbertscore": "visual.vilbertscore.ViLBERTScore",
    "nneval": "learned.nneval.NNEval",
    "lceval": "learned.lceval.LCEval",
    "leic": "learned.leic.LEIC",
    "faier": "learned.faier.FAIEr",
    "umic": "learned.umic.UMIC",
    "clair": "judged.clair.CLAIR",
    "autodq": "judged.autodq.AutoDQ",
    "vdc": "judged.vdc.VDCScore",
    "rubric": "judged.rubric.RubricScore",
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


def metric_names() -> list[str]:
    """Return our metrics' names, and then those that installed packages add."""
    return list(dict.fromkeys([*METRICS, *sorted(_installed())]))


@remembered(1)
def _installed() -> dict[str, str]:
    """Finding entry points reads the metadata of every installed package. Of equal names, the first counts."""
    points = list(entry_points(group=ENTRY_POINT_GROUP))
    return {point.name: f"{point.module}:{point.attr}" for point in reversed(points)}


def metric_class(name: str) -> type[CaptionMetric]:
    """Return the class of the metric with this name."""
    found = _find(name)
    return found if isinstance(found, type) else type(found) if isinstance(found, CaptionMetric) else FunctionMetric


def make_metric(choice: MetricLike, **options: Any) -> CaptionMetric:
    """Return the metric that a name or a function stands for. An instance is returned as it is."""
    found = _find(choice) if isinstance(choice, str) else choice
    if isinstance(choice, str) and isinstance(found, type):
        return found(**options)  # type: ignore[no-any-return]
    if isinstance(found, CaptionMetric):
        if options:
            raise ValueError(f"{choice} is a metric that is made already. Name its class to set {', '.join(options)}.")
        return found if found is choice else found.clone()
    if not is_plain_callable(found):
        raise TypeError(
            "metrics takes a list of names such as 'cider_d', instances such as CIDErD(), and functions of a caption "
            f"and its references, not {choice!r:.80}."
        )
    return FunctionMetric(found, **options)


def _find(name: str) -> Any:
    if name in METRICS:
        module, _, attribute = METRICS[name].rpartition(".")
        return pkgutil.resolve_name(f"capmetrics_lightning.metrics.{module}:{attribute}")
    if name.lower() == "cider":
        raise ValueError(
            f"The name {name!r} is ambiguous. Use 'cider_d' for what papers and pycocoevalcap call CIDEr, or "
            "'cider_plain' for the variant without clipping and length penalty."
        )
    place = _installed().get(name, name)
    if ":" not in place:
        close = difflib.get_close_matches(name.lower(), metric_names(), n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"Unknown metric {name!r}.{hint} The metrics are: {', '.join(metric_names())}. One of your own is named "
            "as module:name."
        )
    if place == name and is_building_from_file.get():
        raise ValueError(f"A file names the metric {name!r:.80}, and nothing is imported at a file's request.")
    try:
        found = pkgutil.resolve_name(place)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(
            f"The metric {name!r} cannot be imported: {error}. Write module:name, as in lab:shared_words for a "
            "function in lab.py, and put the module on Python's path."
        ) from error
    if not (issubclass(found if isinstance(found, type) else type(found), CaptionMetric) or is_plain_callable(found)):
        raise TypeError(f"{name} is {found!r:.80}, which is neither a function nor a CaptionMetric.")
    return found


def make_metrics(choices: Sequence[MetricLike] | MetricLike | None) -> list[CaptionMetric]:
    """Make each choice a metric, and check that no two of them share a name or a key."""
    if choices is None:
        choices = DEFAULT_METRICS
    listed = choices if isinstance(choices, Sequence) and not isinstance(choices, str) else [choices]
    metrics = list(map(make_metric, listed))
    if not metrics:
        raise ValueError("metrics is empty. Name at least one, or leave it out to get the default ones.")
    names = Counter(name for metric in metrics for name in {metric.name, *metric.result_keys})
    for name, count in names.items():
        if count > 1:
            raise ValueError(
                f"Two metrics report under {name!r}. Give one of them another name=, which a function takes as "
                "FunctionMetric(function, name=...)."
            )
    return metrics


def is_lower_better(metric: CaptionMetric, key: str) -> bool:
    return metric.higher_is_better is False or key in metric.lower_is_better


def choose_key(metric: CaptionMetric, key: str | None, role: str) -> str:
    """Return the result key that a ``key=`` option names. By default it is the only one, or the metric's name."""
    keys = metric.result_keys
    if key is None and (len(keys) == 1 or keys[0] == metric.name):
        return keys[0]
    if key is None or key not in keys:
        kind = type(metric).__name__
        raise ValueError(f"Choose which score of {kind} is the {role}: key must be one of {keys}, not {key!r}.")
    return key
