"""The layers and baselines that BERTScore's authors give for each model."""

from collections.abc import Sequence

from capmetrics_lightning.support.options import whole_number

DEFAULT_MODEL = "roberta-large"

LAYERS = {
    "roberta-large": 17,
    "roberta-base": 10,
    "distilroberta-base": 5,
    "bert-base-uncased": 9,
    "distilbert-base-uncased": 5,
    "bert-base-multilingual-cased": 9,
    "bert-base-chinese": 8,
    "xlm-roberta-base": 9,
}
# Precision, recall and F of unrelated English sentences, at the layer above and without idf.
BASELINES = {
    "roberta-large": (0.83150584, 0.8314941, 0.83122575),
    "roberta-base": (0.8146725, 0.8146619, 0.814463),
    "distilroberta-base": (0.84732, 0.84759504, 0.8473319),
    "bert-base-uncased": (0.35375935, 0.3537393, 0.35219112),
    "distilbert-base-uncased": (0.6666034, 0.66660464, 0.66620487),
}


def choose_layer(model: str, layer: int | None) -> int:
    """Return the layer for a ``layer=`` option."""
    if layer is not None:
        return whole_number("layer", layer, 0)
    if model not in LAYERS:
        known = ", ".join(f"{name} {number}" for name, number in LAYERS.items())
        raise ValueError(f"BERTScore knows no layer for the model {model!r}. Pass layer=. The authors chose: {known}.")
    return LAYERS[model]


def choose_baseline(model: str, layer: int, rescale: bool | Sequence[float]) -> tuple[float, ...]:
    """Return the precision, recall and F value that a ``rescale=`` option maps to 0."""
    if rescale is False:
        return 0.0, 0.0, 0.0
    if rescale is True:
        if model not in BASELINES or layer != LAYERS[model]:
            raise ValueError(
                f"BERTScore has no baseline for layer {layer} of the model {model!r}, only for the default layers of "
                f"{', '.join(BASELINES)}. Pass rescale=(precision, recall, F) with the scores of unrelated sentences."
            )
        return BASELINES[model]
    is_triple = isinstance(rescale, Sequence) and len(rescale) == 3
    if not (is_triple and all(isinstance(value, int | float) and -1 <= value < 1 for value in rescale)):
        raise ValueError(f"rescale must be a bool, or three numbers below 1 (precision, recall, F), not {rescale!r}.")
    return tuple(map(float, rescale))
