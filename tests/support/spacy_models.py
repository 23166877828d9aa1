"""spaCy's pipelines are a download of their own."""

from importlib.util import find_spec

from tests.support.requirements import lacking


def require_pipeline(model="en_core_web_sm"):
    if find_spec("spacy") is None or find_spec(model) is None:
        lacking(f"spaCy's pipeline {model} (python -m spacy download {model})")
