"""EMScore, without and with references.

Corpus idf is known only after gathering, but which vector matches best does not depend on it. So the state keeps
every token with its best similarity, and the weighted means are taken at the end. A sample's row is:

- three float64 numbers: the coarse score against the video, the recall of its frames, and the best coarse score
  against a reference;
- runs of tokens, each from a start token to an end token: the caption against the frames, and then, for each
  reference, the caption against it and it against the caption. An entry is an int32 token and a float32 similarity.
"""

from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.clip.encoder import OPENAI_VIT_B_32
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.kernels.greedy import best_matches, harmonic_mean, weighted_means
from capmetrics_lightning.kernels.ragged import Ragged, max_by, run_starts
from capmetrics_lightning.metrics.state import ragged_values
from capmetrics_lightning.metrics.visual.base import CLIPMetric, Encoded, ModelChoice, as_encoder
from capmetrics_lightning.metrics.visual.token_weights import IdfChoice, choose_weights, inverse_document_frequencies
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.video.sampling import Sampling

_NUMBERS = 3


class EMScore(CLIPMetric):
    """EMScore (Shi et al., 2022): the mean of a coarse and a fine match of caption and video; about 0.2 to 0.4.

    The coarse score is the cosine of the sentence with the mean of the frames. The fine score is the F value of
    matching each token with its nearest frame and each frame with its nearest token, with tokens weighted by idf. The
    corpus score is the mean. It follows ShiYaya/emscore, but cuts long captions instead of failing, keeps padding out
    of the maxima, and weighs a text's tokens equally if all their weights are 0.

    Under SigLIP the key is ``emscore_siglip``, and the fine score is the plain mean of its two parts.

    Args:
        model: A ``CLIPEncoder``, or anything that it takes as its model. Published scores use the default.
        num_frames: How many frames to take at even distances; None for all. The authors' VATEX-EVAL scores use 10.
        fps: Instead, take this many frames a second.
        idf: ``"corpus"`` counts the candidates being scored, so that a clip's score depends on the others. A list of
            sentences or a ``References`` is a fixed corpus; the authors' benchmarks use the training captions.
            ``"uniform"`` weighs all tokens alike, and ``"words"`` all but the start and end tokens.
        by_sentence: Read a text that exceeds the model's context sentence by sentence, instead of cutting it. The key
            then ends in ``_by_sentence``.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        precision: As for ``CLIPEncoder``; by default the encoder's.
        name: Replaces the key ``emscore``.

    Example:
        >>> EMScore(idf="words").score(["a man slices a potato"], videos=["potato.mp4"])  # doctest: +SKIP
    """

    registry_name = "emscore"
    needs_references = False
    needs_token_features = True

    def __init__(
        self,
        model: ModelChoice = OPENAI_VIT_B_32,
        *,
        num_frames: int | None = None,
        fps: float | None = None,
        idf: IdfChoice = "corpus",
        by_sentence: bool = False,
        skip_unreadable: bool = False,
        precision: Precision | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sampling = Sampling(num_frames=num_frames, fps=fps)
        encoder = as_encoder(model, precision)
        weights, label = choose_weights(idf, encoder)
        if weights is None:
            label = "references" if self.needs_references else "candidates"
        super().__init__(
            encoder=encoder,
            sampling=sampling,
            prefix="",
            by_sentence=by_sentence,
            skip_unreadable=skip_unreadable,
            name=name,
            settings={"idf": label},
            **kwargs,
        )
        self._weights = weights
        self._save_as(idf="corpus")

    def _saved_state(self) -> State:
        return super()._saved_state() | {"idf": self._weights}

    def _load_saved_state(self, state: State) -> None:
        if state.get("idf") is not None:
            self._weights, self.settings["idf"] = state["idf"].cpu(), state["settings"]["idf"]

    @property
    def depends_on_corpus(self) -> bool:
        return self._weights is None

    def _values(self, encoded: Encoded) -> Ragged:
        device = self.work_device
        samples = list(zip(encoded.captions, encoded.references, encoded.frames, strict=True))
        with_frames = best_matches([(caption.vectors, frames) for caption, _, frames in samples], device)
        pairs = [(caption.vectors, text.vectors) for caption, references, _ in samples for text in references]
        with_references = iter(best_matches(pairs, device))
        tokens, similarities, lengths = [], [], []
        for (caption, references, _), (of_caption, _) in zip(samples, with_frames, strict=True):
            runs = [caption.tokens, *(side.tokens for text in references for side in (caption, text))]
            tokens += runs
            similarities += [of_caption, *(side for _ in references for side in next(with_references))]
            lengths.append(sum(map(len, runs)))
        bits = torch.cat(similarities).float().view(torch.int32)
        entries = torch.stack([upload(torch.cat(tokens).int(), device), bits], 1).view(torch.int64).flatten()

        coarse = encoded.video_cosines(device)
        recall = torch.stack([of_frames.mean() for _, of_frames in with_frames])
        text_coarse = encoded.best_reference_cosines(device) if self.needs_references else torch.zeros_like(coarse)
        numbers = torch.stack([coarse, recall, text_coarse], 1).view(torch.int64)
        return Ragged.from_rows(list(map(torch.cat, zip(numbers, entries.split(lengths), strict=True))))

    def _statistics(self, records: Records) -> Tensor:
        values = ragged_values(records, self.work_device)
        numbers = values.take(torch.full_like(values.lengths, _NUMBERS)).to_matrix()
        coarse, recall, text_coarse = numbers.view(torch.float64).unbind(1)
        entries, samples = values.drop(_NUMBERS).flatten()
        token_bits, similarity_bits = entries.view(torch.int32).view(-1, 2).unbind(1)
        tokens, similarities = token_bits.long(), similarity_bits.view(torch.float32).double()

        is_start = tokens == self.encoder.vocabulary.start
        runs, run_samples = is_start.cumsum(0) - 1, samples[is_start]
        # Each run's place within its sample: 0 against the frames, odd for the caption, even for a reference.
        places = torch.arange(len(run_samples), device=values.device) - run_starts(run_samples)[run_samples]
        is_reference = (places > 0) & (places % 2 == 0)

        weights = self._token_weights(tokens, runs, is_reference if self.needs_references else places == 0)
        means = weighted_means(runs, similarities, weights[tokens], len(places))
        scores = (coarse + self._fine(means[places == 0], recall)) / 2
        if self.needs_references:
            fine = self._fine(means[places % 2 == 1], means[is_reference])
            scores = (scores + (text_coarse + max_by(run_samples[is_reference], fine, len(values))) / 2) / 2
        return scores[:, None]

    def _fine(self, precision: Tensor, recall: Tensor) -> Tensor:
        # SigLIP's cosines lie on both sides of 0, where a harmonic mean has no bound.
        return harmonic_mean(precision, recall) if self.encoder.shared.family == "clip" else (precision + recall) / 2

    def _token_weights(self, tokens: Tensor, runs: Tensor, is_document: Tensor) -> Tensor:
        if self._weights is not None:
            return self._weights.to(tokens.device)
        count = int(is_document.sum())
        if count == 1:
            self._withhold(
                "It weighs tokens by how few sentences have them, and a single sentence gives no such weights (idf). "
                "Score the whole split together, or pass idf= the training captions."
            )
        counted = is_document[runs]
        return inverse_document_frequencies(tokens[counted], runs[counted], count, self.encoder.vocabulary)


class EMScoreRef(EMScore):
    """EMScore_ref (Shi et al., 2022): the mean of ``EMScore`` and the same match against the references.

    Against the references, the best coarse and the best fine score are taken separately, as in the authors' code. The
    options are those of ``EMScore``, but ``idf="corpus"`` counts the references. The key is ``emscore_ref``.
    """

    registry_name = "emscore_ref"
    needs_references = True
