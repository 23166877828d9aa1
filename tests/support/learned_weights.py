"""Frozen files of version 1 with other weights than the shipped ones, each fitted on six made-up clips."""

from pathlib import Path

from tests.support.spacy_models import require_pipeline

TOY_NNEVAL, TOY_LCEVAL = (
    Path(__file__).parents[1] / f"metrics/learned/toy-{name}-v1.safetensors" for name in ("nneval", "lceval")
)


def require_medium_pipeline():
    require_pipeline("en_core_web_md")
