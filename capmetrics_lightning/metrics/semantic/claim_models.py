"""The models with which Fidelity and DetailScore check a statement."""

from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL, TextEncoder
from capmetrics_lightning.encoders.text.entailment import EntailmentEncoder
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.parsing.scene_graphs import pipeline

# The default sentence encoder by name, and by checksum for a copy in a folder.
_DEFAULT_ENCODER = {SENTENCE_MODEL, "437ee8076fb48344"}


class ClaimModels:
    """The sentence encoder, the entailment classifier, and the name and version of spaCy's pipeline."""

    def __init__(
        self,
        model: PathLike,
        classifier: PathLike,
        allow_untrained: bool,
        batch_tokens: int = 2048,
        cache_bytes: int = 2 * 10**9,
        spill_bytes: int = 16 * 10**9,
        *,
        precision: Precision,
    ) -> None:
        # Asked for first, since its extra also brings spaCy.
        import_extra("transformers", "semantic")
        self.parser = pipeline.DEFAULT_MODEL, pipeline.installed_version(pipeline.DEFAULT_MODEL)
        self.encoder = TextEncoder(model, allow_untrained, batch_tokens, cache_bytes, spill_bytes, precision=precision)
        self.classifier = EntailmentEncoder(classifier, allow_untrained, batch_tokens, precision=precision)
        self.settings = {
            **self.encoder.signature,
            **self.classifier.signature_as("entailment"),
            "parser": "-".join(self.parser),
        }

    def stand_ins(self, default_classifier: set[str]) -> list[str]:
        """Return what the key must say of these models, given the name and checksum of the metric's own classifier."""
        pairs = (self.encoder, _DEFAULT_ENCODER), (self.classifier, default_classifier)
        return ["custom"] * any(default.isdisjoint(model.signature.values()) for model, default in pairs)
