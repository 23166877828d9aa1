"""Whether a metric would run here with its default options, found out without loading a model."""

from dataclasses import dataclass
from importlib.util import find_spec

from capmetrics_lightning.encoders.detection import DETR_RESNET_50
from capmetrics_lightning.encoders.joint.vilt import VILT_COCO
from capmetrics_lightning.encoders.text import entailment, sentences
from capmetrics_lightning.metrics.registry import metric_class
from capmetrics_lightning.metrics.semantic import bertscore_models, smurf
from capmetrics_lightning.support.disk_cache import cache_directory
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_PIPELINE as VECTORS
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL as PARSER

_PACKAGES = {"clip": ("av", "ftfy", "open_clip", "PIL", "transformers"), "semantic": ("nltk", "spacy", "transformers")}
# Asking open_clip for the repository would take seconds to import it.
_CLIP = "timm/vit_base_patch32_clip_224.openai"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin", "open_clip_model.safetensors", "open_clip_pytorch_model.bin")


@dataclass(frozen=True)
class _Needs:
    """``from_user`` is what no installation brings, and ``remark`` is shown once the metric is ready."""

    extras: tuple[str, ...]
    models: tuple[str, ...] = ()
    pipeline: str | None = None
    from_user: str = ""
    remark: str = ""


def _fitted(name: str, pipeline: str) -> _Needs:
    advice = f"Needs `capmetrics fit {name}`, then --set {name}.weights=FILE"
    return _Needs(("clip", "semantic"), pipeline=pipeline, from_user=advice)


def _on_vectors(name: str) -> _Needs:
    remark = f"With spaCy's vectors, as {name}_spacy. For other vectors: --set {name}.vectors=FILE"
    return _Needs(("semantic",), pipeline=VECTORS, remark=remark)


# Any other metric loads and builds nothing when it is made, so making it is the test.
_NEEDS = {
    "bertscore": _Needs(("semantic",), (bertscore_models.DEFAULT_MODEL,)),
    "smurf": _Needs(("semantic",), (smurf.STYLE_MODEL, smurf.GRAMMAR_MODEL)),
    "sentence_similarity": _Needs(("semantic",), (sentences.DEFAULT_MODEL,)),
    "fidelity": _Needs(("semantic",), (sentences.DEFAULT_MODEL, entailment.DEFAULT_MODEL), PARSER),
    **{name: _on_vectors(name) for name in ("wmd", "wembsim")},
    **dict.fromkeys(
        ("clip_score", "ref_clip_score", "emscore", "emscore_ref", "tiger", "reo"), _Needs(("clip",), (_CLIP,))
    ),
    "pac_score": _Needs(("clip",), from_user="Needs its authors' weights: --set pac_score.checkpoint=FILE"),
    "vifidel": _Needs(("clip", "semantic"), (DETR_RESNET_50,), VECTORS),
    "vilbertscore": _Needs(("clip",), (VILT_COCO,)),
    **dict.fromkeys(("nneval", "lceval"), _Needs(("semantic",), pipeline=VECTORS, remark="With retrained weights.")),
    "leic": _fitted("leic", VECTORS),
    "faier": _fitted("faier", PARSER),
    "umic": _fitted("umic", PARSER),
}


def readiness(name: str) -> tuple[bool, str]:
    """Return whether the metric is ready, and the next step if it is not."""
    if name in _NEEDS:
        step = _next_step(_NEEDS[name])
        return not step, step or _NEEDS[name].remark
    try:
        metric_class(name)()
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        return False, str(error)
    if name == "meteor" and not any(cache_directory().glob("meteor-paraphrases-*.safetensors")):
        return True, "The first run builds its caches; so does `capmetrics prepare meteor`."
    return True, ""


def _next_step(needs: _Needs) -> str:
    if extras := [extra for extra in needs.extras if not all(map(find_spec, _PACKAGES[extra]))]:
        return f"Run: pip install 'capmetrics-lightning[{','.join(extras)}]'"
    if needs.pipeline and not find_spec(needs.pipeline):
        return f"Run: python -m spacy download {needs.pipeline}"
    if absent := [model for model in needs.models if not _is_downloaded(model)]:
        return f"The first run downloads {' and '.join(absent)}."
    return needs.from_user


def _is_downloaded(model: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return any(isinstance(try_to_load_from_cache(model, file), str) for file in _WEIGHT_FILES)
