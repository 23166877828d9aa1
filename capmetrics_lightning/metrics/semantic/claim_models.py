"""The models with which Fidelity and DetailScore check a statement."""

from capmetrics_lightning.encoders.text.entailment import EntailmentEncoder
from capmetrics_lightning.encoders.text.sentences import SentenceEncoder
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.parsing.scene_graphs import pipeline


def claim_models(
    model: PathLike,
    entailment_model: PathLike,
    *,
    allow_untrained: bool,
    batch_tokens: int,
    cache_bytes: int,
    spill_bytes: int,
) -> tuple[SentenceEncoder, EntailmentEncoder, tuple[str, str]]:
    """Return the two encoders, and the name and version of spaCy's pipeline."""
    # Asked for first, since its extra also brings spaCy.
    import_extra("transformers", "semantic")
    parser = pipeline.DEFAULT_MODEL, pipeline.installed_version(pipeline.DEFAULT_MODEL)
    encoder = SentenceEncoder(
        model,
        allow_untrained=allow_untrained,
        batch_tokens=batch_tokens,
        cache_bytes=cache_bytes,
        spill_bytes=spill_bytes,
    )
    judge = EntailmentEncoder(entailment_model, allow_untrained=allow_untrained, batch_tokens=batch_tokens)
    return encoder, judge, parser
