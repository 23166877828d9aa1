"""BERTScore.

A sample is a sequence of runs of tokens, each token with its best similarity: for every reference, the caption against
it and it against the caption. Corpus idf is known only after gathering, but which token matches best does not depend
on it, so with that option the state keeps the runs. An entry is then an int32 token, with its bits inverted at the
start of a run, and a float32 similarity.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.pretrained import label_of, locate
from capmetrics_lightning.encoders.text.encoder import TextEncoder, TokenFeatures
from capmetrics_lightning.kernels.greedy import best_matches, harmonic_mean, weighted_means
from capmetrics_lightning.kernels.ragged import Ragged, max_by, sum_by
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.idf_corpus import read_corpus, sentence_frequencies
from capmetrics_lightning.metrics.semantic.bertscore_models import DEFAULT_MODEL, choose_baseline, choose_layer
from capmetrics_lightning.metrics.state import ragged_values
from capmetrics_lightning.metrics.truncation import is_truncated, warn_of_truncation
from capmetrics_lightning.scoring.arrays import Array
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.progress import with_progress
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU, upload
from capmetrics_lightning.support.warning_types import InputWarning, warn

# It bounds the features held at once when a whole data set comes as one batch.
_SAMPLES_AT_ONCE = 128


class BERTScore(CaptionMetric):
    """BERTScore (Zhang et al., 2020), equal to the authors' ``bert-score``; at most 1, and mostly above 0.8.

    Each token is matched with the token of the other text whose contextual vector is nearest. Of several references,
    the best F value, precision and recall are taken separately; their keys are ``bertscore``, ``bertscore_precision``
    and ``bertscore_recall``. An empty text scores 0 before rescaling. The corpus scores are means. Unlike the authors'
    code, it keeps padding out of the maxima, and weighs a text's tokens equally if all their weights are 0.

    Args:
        model: An encoder of the BERT family, as a name on the Hugging Face hub or a folder.
        layer: How many of its layers to run. By default the number that the authors chose for the model.
        idf: True or ``"corpus"`` weighs tokens by how few of the references being scored have them, so that a clip's
            score depends on the others. A list of sentences or a ``References`` is a fixed corpus.
        rescale: True maps the authors' score of unrelated sentences to 0, so scores can be negative. Or give that
            baseline as three numbers: precision, recall, F.
        cache_bytes: The most main memory that features take. Where metrics share a model, the largest holds.
        spill_bytes: The most disk space, for each process, taken by references that do not fit in memory.
        batch_tokens: The most tokens that the model sees at once.
        allow_untrained: Accept a model that is wholly or partly as it was initialised. Its scores mean nothing.
        precision: As for ``CLIPEncoder``.
        name: Replaces ``bertscore`` in the keys.

    Example:
        >>> BERTScore(rescale=True).score(["a person is mopping"], [["a man sweeps the floor"]])  # doctest: +SKIP
    """

    registry_name = "bertscore"
    requirements = Requirements(extras=("semantic",), models=(DEFAULT_MODEL,))

    def __init__(
        self,
        model: PathLike = DEFAULT_MODEL,
        *,
        layer: int | None = None,
        idf: bool | Literal["corpus"] | Sequence[str] | Mapping[Any, Sequence[str]] = False,
        rescale: bool | Sequence[float] = False,
        cache_bytes: int = 2 * 10**9,
        spill_bytes: int = 16 * 10**9,
        batch_tokens: int = 4096,
        allow_untrained: bool = False,
        precision: Precision = "float32",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        label = label_of(locate(model))
        layer = choose_layer(label, layer)
        baseline = choose_baseline(label, layer, rescale)
        encoder = TextEncoder(model, allow_untrained, batch_tokens, cache_bytes, spill_bytes, precision=precision)
        whole_number("layer", layer, 0, encoder.layers)
        corpus_idf = idf is True or (isinstance(idf, str) and idf == "corpus")
        weights, weighting = None, "references" if corpus_idf else "none"
        if idf is not False and not corpus_idf:
            tokens, sentences, count, weighting = read_corpus(idf, lambda text: encoder.tokenize(text)[0], "a bool")
            weights = _idf(tokens, sentences, count, encoder.vocabulary_size)
        settings = {
            **encoder.signature,
            "layer": layer,
            "idf": weighting,
            "baseline": " ".join(map(str, baseline)) if any(baseline) else "none",
        }
        super().__init__(name=name, settings=settings, **kwargs)
        self.english_only = encoder.has_english_vocabulary
        self._encoder = encoder
        self._layer = layer
        self._baseline = baseline
        self._corpus_idf = corpus_idf
        self._fixed_idf = weights
        self._save_as(idf=corpus_idf)

    def _saved_state(self) -> State:
        return super()._saved_state() | {"idf": self._fixed_idf}

    def _load_saved_state(self, state: State) -> None:
        if state.get("idf") is not None:
            self._fixed_idf, self.settings["idf"] = state["idf"].cpu(), state["settings"]["idf"]

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_precision", f"{self.name}_recall"

    @property
    def depends_on_corpus(self) -> bool:
        return self._corpus_idf

    def measure(self, batch: Batch) -> Measured:
        marked, similarities, lengths, empty, truncated = [], [], [], [], []
        for start in with_progress(range(0, len(batch.captions), _SAMPLES_AT_ONCE), self.name):
            clips = batch.references[start : start + _SAMPLES_AT_ONCE]
            encoded = iter(self._encode([text for clip in clips for text in clip], lasting=True))
            captions = self._encode(batch.captions[start : start + _SAMPLES_AT_ONCE], lasting=False)
            pairs = []
            for caption, clip in zip(captions, clips, strict=True):
                references = [next(encoded) for _ in clip]
                pairs += [(caption, reference) for reference in references]
                lengths.append(sum(len(caption.tokens) + len(reference.tokens) for reference in references))
                empty.append(len(caption.tokens) == 2)
                truncated.append(is_truncated(self, caption.truncated, (text.truncated for text in references)))
            marked += [token for pair in pairs for side in pair for token in (~side.tokens[0], *side.tokens[1:])]
            matches = best_matches([(caption.vectors, other.vectors) for caption, other in pairs], self.work_device)
            similarities.append(torch.cat([side for pair in matches for side in pair]).float())
        warn_of_truncation(self, truncated, self._encoder.context_length)
        tokens, sizes = torch.tensor(marked, dtype=torch.int32, device="cpu"), torch.tensor(lengths, device="cpu")
        best = torch.cat(similarities)
        if not self._corpus_idf:
            return Measured(self._scores(tokens, best, sizes), empty=empty, truncated=truncated)
        entries = torch.stack([upload(tokens, best.device), best.view(torch.int32)], 1).view(torch.int64).flatten()
        return Measured(Ragged.from_lengths(entries, sizes), empty=empty, truncated=truncated)

    def _statistics(self, records: Records) -> Array:
        if not self._corpus_idf:
            return super()._statistics(records)
        values = ragged_values(records, CPU)
        marked, similarity_bits = values.flatten()[0].view(torch.int32).view(-1, 2).unbind(1)
        return self._scores(marked, similarity_bits.view(torch.float32), values.lengths)

    def _encode(self, texts: Sequence[str], lasting: bool) -> list[TokenFeatures]:
        return self._encoder.token_features(texts, self._layer, self.device, lasting=lasting)

    def _scores(self, marked: Tensor, similarities: Tensor, lengths: Tensor) -> Tensor:
        """Only the similarities may be on a device, and nothing is read back from it."""
        is_start = marked < 0
        tokens, runs = torch.where(is_start, ~marked, marked).long(), is_start.cumsum(0) - 1
        owners = torch.repeat_interleave(lengths)[is_start][::2]
        # An empty text has its start and end tokens only.
        has_text = (torch.bincount(runs).view(-1, 2) > 2).all(1, keepdim=True)
        baseline = torch.tensor(self._baseline, dtype=torch.float64, device="cpu")
        on_host = runs, owners, self._weights(tokens, runs, len(owners)), has_text, baseline
        runs, owners, weights, has_text, baseline = (upload(part, similarities.device) for part in on_host)
        means = weighted_means(runs, similarities.double(), weights, 2 * len(owners))
        precision, recall = torch.where(has_text, means.view(-1, 2), 0.0).unbind(1)
        of_pairs = precision, recall, harmonic_mean(precision, recall)
        best = torch.stack([max_by(owners, score, len(lengths)) for score in of_pairs], 1)
        return torch.roll((best - baseline) / (1 - baseline), 1, dims=1)

    def _weights(self, tokens: Tensor, runs: Tensor, pairs: int) -> Tensor:
        encoder = self._encoder
        plain: Tensor = ((tokens != encoder.start) & (tokens != encoder.end)).double()
        if self._corpus_idf:
            in_reference = runs % 2 == 1
            weights = _idf(tokens[in_reference], runs[in_reference], pairs, encoder.vocabulary_size)[tokens]
        elif self._fixed_idf is not None:
            weights = self._fixed_idf[tokens]
        else:
            return plain
        weightless = sum_by(runs, weights, 2 * pairs)[runs] == 0
        if self._corpus_idf and plain[weightless & (runs % 2 == 1)].any():
            self._withhold(
                "Each token of a reference is in all references, as when there is only one, so idf gives it no weight. "
                "Score the whole split together, or pass idf= the training captions."
            )
        if plain[weightless].any():
            warn(
                InputWarning,
                "BERTScore weighs the tokens of some texts equally, because each is in every sentence that idf counts.",
            )
        return torch.where(weightless, plain, weights)


def _idf(tokens: Tensor, sentences: Tensor, count: int, vocabulary_size: int) -> Tensor:
    frequencies = sentence_frequencies(tokens, sentences, vocabulary_size)
    # A number over a tensor is worked out through the reciprocal, and a token of every sentence must weigh exactly 0.
    return -torch.log((frequencies + 1) / frequencies.new_tensor(count + 1))
