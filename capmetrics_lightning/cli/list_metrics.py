"""``capmetrics list``."""

from importlib.util import find_spec

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.output import print_json
from capmetrics_lightning.cli.terminal import in_flags, print_table

Readiness = tuple[bool | None, str]

_CLIP_PACKAGES = ("av", "ftfy", "open_clip", "PIL")
# Making a metric of these families loads no model and builds nothing.
_LIGHT_FAMILIES = ("lexical", "diagnostic")


@click.command("list")
@options.json_option
def list_metrics(as_json: bool) -> None:
    """List the metrics, what each needs, and whether it is ready here.

    Nothing is downloaded or built.
    """
    from capmetrics_lightning.metrics.registry import METRICS, metric_class

    listed, grid = {}, [["metric", "needs", "ready", "note"]]
    for name, home in METRICS.items():
        kind = metric_class(name)
        needs = ["references"] * kind.needs_references + ["videos"] * kind.needs_videos
        ready, note = _readiness(name, home.partition(".")[0])
        listed[name] = {"needs": needs, "ready": ready, "note": note}
        grid.append([name, ", ".join(needs) or "-", {True: "yes", False: "no", None: "unknown"}[ready], note])
    if as_json:
        print_json("metrics", {"metrics": listed})
    else:
        print_table(grid, numeric=False)


def _readiness(name: str, family: str) -> Readiness:
    from capmetrics_lightning.data.disk_cache import cache_directory
    from capmetrics_lightning.metrics.registry import metric_class

    if name in ("wmd", "wembsim"):
        return _word_vector_readiness(name)
    if name in ("bertscore", "smurf"):
        return _text_model_readiness(name)
    if family == "visual":
        return _clip_readiness(name)
    if family not in _LIGHT_FAMILIES and name != "spice":
        return None, ""
    try:
        metric_class(name)()
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        return False, in_flags(str(error))
    if name == "meteor" and not any(cache_directory().glob("meteor-paraphrases-*.safetensors")):
        return True, "The first run builds its caches; so does `capmetrics prepare meteor`."
    return True, ""


def _word_vector_readiness(name: str) -> Readiness:
    from capmetrics_lightning.text.word_vectors.shared import DEFAULT_PIPELINE
    from capmetrics_lightning.text.word_vectors.spacy_pipeline import find_pipeline

    others = f"For other vectors: --set {name}.vectors=FILE"
    try:
        find_pipeline(DEFAULT_PIPELINE)
    except ImportError as error:
        return False, f"{error} ({others})"
    return True, f"With spaCy's vectors, as {name}_spacy. {others}"


def _text_model_readiness(name: str) -> Readiness:
    from capmetrics_lightning.metrics.semantic.bertscore_models import DEFAULT_MODEL
    from capmetrics_lightning.metrics.semantic.smurf import GRAMMAR_MODEL, STYLE_MODEL

    if not find_spec("transformers") or (name == "smurf" and not find_spec("nltk")):
        return False, "Run: pip install 'capmetrics-lightning[semantic]'"
    from huggingface_hub import try_to_load_from_cache

    models = (STYLE_MODEL, GRAMMAR_MODEL) if name == "smurf" else (DEFAULT_MODEL,)
    absent = [model for model in models if not isinstance(try_to_load_from_cache(model, "model.safetensors"), str)]
    return (False, f"The first run downloads {' and '.join(absent)}.") if absent else (True, "")


def _clip_readiness(name: str) -> Readiness:
    if not all(map(find_spec, _CLIP_PACKAGES)):
        return False, "Run: pip install 'capmetrics-lightning[clip]'"
    if name == "pac_score":
        return False, "Needs its authors' weights: --set pac_score.checkpoint=FILE"
    if not _has_published_clip():
        return False, "The first run downloads CLIP ViT-B/32; so does `capmetrics prepare features`."
    return True, ""


def _has_published_clip() -> bool:
    from huggingface_hub import try_to_load_from_cache

    # Asking open_clip for the repository would take seconds to import it.
    repository = "timm/vit_base_patch32_clip_224.openai"
    files = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
    return any(isinstance(try_to_load_from_cache(repository, file), str) for file in files)
