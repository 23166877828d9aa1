"""A score by a criterion in the user's words."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.judge.reply import Reply
from capmetrics_lightning.metrics.judged.base import MAX_CHARACTERS, MAX_FAILED, JudgedMetric, JudgeLike
from capmetrics_lightning.metrics.judged.frames import Frames, Pictures
from capmetrics_lightning.metrics.judged.judging import Case, Verdict
from capmetrics_lightning.metrics.judged.prompts import DATA_NOTICE, Prompts, PromptsChoice
from capmetrics_lightning.metrics.judged.replies import SCORE, read_score
from capmetrics_lightning.support.options import true_or_false, whole_number
from capmetrics_lightning.support.warning_types import ComparisonWarning
from capmetrics_lightning.video.sampling import Sampling

_TASK = f"Rate a caption by this criterion, and by nothing else:\n\n{{criterion:plain}}\n\n{DATA_NOTICE}\n\n"
_FRAMES = "The pictures show what the caption is about, in the order of time.\n"
_REFERENCES = "References that people wrote about the same picture or video: {references}\n"
_REPLY = """Caption: {caption}

Reply with one JSON object and nothing else. First, under "reason", weigh the caption against the criterion in a few \
sentences. Then, under "score", give a whole number between {lowest} (fails it entirely) and {highest} (meets it \
fully)."""
_NEGLIGIBLE_PROBABILITY = 0.01


class RubricScore(JudgedMetric):
    """A judge's rating of each caption by your criterion, mapped from ``scale`` to the range 0 to 1.

    Where the judge gives log-probabilities, the rating is the expectation over the ratings that it might have written,
    as in G-VEval (Tong et al., AAAI 2025). A sample takes one request.

    Args:
        judge: A ``Judge``, or a function for one.
        criterion: What a good caption does, in words.
        scale: The worst and the best rating. A single digit is one token for every model.
        with_references: Whether the judge sees the references.
        num_frames: How many evenly spaced frames of the video it sees; 1 is the middle one.
        max_side: The longer side of those frames in pixels, at most.
        skip_unreadable: Leave out and count a sample whose video cannot be read, instead of raising.
        logprobs: Whether to ask for log-probabilities.
        prompts: A template or its file, with the fields ``{criterion}``, ``{caption}`` and, with references,
            ``{references}``. It may have ``{lowest}`` and ``{highest}``.
        encoding: That of a file of prompts, if it is not UTF-8.
        max_failed: The share of failed samples beyond which the score is withheld.
        max_characters: The judge sees this much of a caption. Longer ones count as truncated.

    Example:
        >>> judge = lambda prompt: '{"reason": "It omits the sign.", "score": 2}'
        >>> metric = RubricScore(judge, "A blind viewer learns all text on screen.")
        >>> metric.evaluate(["a street"], [["a street with a sign that says STOP"]]).corpus
        {'rubric': 0.25}
    """

    registry_name = "rubric"

    def __init__(
        self,
        judge: JudgeLike | None = None,
        criterion: str = "",
        *,
        scale: tuple[int, int] = (1, 5),
        with_references: bool = True,
        num_frames: int = 0,
        max_side: int = 512,
        skip_unreadable: bool = False,
        logprobs: bool = True,
        prompts: PromptsChoice = None,
        encoding: str | None = None,
        max_failed: float = MAX_FAILED,
        max_characters: int = MAX_CHARACTERS,
        **kwargs: Any,
    ) -> None:
        if not (isinstance(criterion, str) and criterion.strip()):
            raise ValueError(
                "RubricScore needs criterion='...', which says in words what a good caption does. "
                "On the command line, that is --set rubric.criterion='...'."
            )
        if not (isinstance(scale, list | tuple) and len(scale) == 2):
            raise ValueError(f"scale must be the worst and the best rating, such as [1, 5], not {scale!r:.80}.")
        lowest = whole_number("The worst rating of scale", scale[0], 0)
        highest = whole_number("The best rating of scale", scale[1], lowest + 1, 100)
        settings = {
            "criterion": criterion,
            "scale": f"{lowest}-{highest}",
            "with_references": true_or_false("with_references", with_references),
            "logprobs": true_or_false("logprobs", logprobs),
        }
        frames = None
        if whole_number("num_frames", num_frames, 0):
            sampling = Sampling(middle=True) if num_frames == 1 else Sampling(num_frames=num_frames)
            may_skip = true_or_false("skip_unreadable", skip_unreadable)
            frames = Frames(sampling, whole_number("max_side", max_side, 1), may_skip)
            settings |= {"frames": str(sampling), "max_side": max_side}
        own = _TASK + (_FRAMES if frames else "") + (_REFERENCES if with_references else "") + _REPLY
        templates = Prompts({"score": own}, prompts, encoding)
        super().__init__(judge, templates, max_failed, max_characters, settings, identity=repr(frames), **kwargs)
        if frames and not self.judge.takes_images:
            raise ValueError("To be shown frames, the judge's function must name its first parameter messages.")
        self.needs_references, self.needs_videos = with_references, frames is not None
        self._criterion = criterion
        self._lowest, self._highest = lowest, highest
        self._frames = frames
        self._logprobs = logprobs

    def _checked(self, preds: Any, target: Any, ids: Any) -> Batch:
        try:
            return super()._checked(preds, target, ids)
        except ValueError as error:
            if target is None and self.needs_references:
                raise ValueError(f"{error} For a criterion that needs none, pass with_references=False.") from None
            raise

    def _cases(self, batch: Batch) -> list[Case | None]:
        count = len(batch.captions)
        shown: Sequence[Pictures | None] = self._frames.of(batch, type(self).__name__) if self._frames else [[]] * count
        given: Sequence[Sequence[str]] = batch.references if self.needs_references else [()] * count
        samples = zip(batch.captions, given, shown, strict=True)
        return [
            None if pictures is None else partial(self._verdict, caption, references, pictures)
            for caption, references, pictures in samples
        ]

    def _verdict(self, caption: str, references: Sequence[str], pictures: Pictures) -> Verdict:
        rubric = {"criterion": self._criterion, "lowest": self._lowest, "highest": self._highest}
        messages = self._prompts.fill("score", caption=caption, references=references, **rubric)
        if pictures:
            messages[-1]["content"] = [*pictures, {"type": "text", "text": messages[-1]["content"]}]
        return self.judge.ask(messages, self._read, logprobs=self._logprobs)

    def _read(self, reply: Reply) -> Verdict:
        rating, reason = read_score(reply, self._lowest, self._highest)
        if self._logprobs and reply.tokens:
            expected = _expectation(_alternatives(reply, rating), self._lowest, self._highest)
            if expected is None:
                self.judge.note(
                    ComparisonWarning,
                    f"Some ratings of {self.name} are not one token, so they count as written and not by their "
                    "expectation. A scale of single digits avoids that.",
                )
            else:
                rating = expected
        return Verdict([(rating - self._lowest) / (self._highest - self._lowest)], reason)


def _alternatives(reply: Reply, rating: float) -> dict[str, float]:
    """Return the log-probabilities of the numbers in the rating's place, if one token holds just the rating."""
    text = "".join(token for token, _ in reply.tokens)
    places = [found for found in SCORE.finditer(text) if float(found[1]) == rating]
    # The reason may mention the rating too, before or after its key.
    keyed = [found for found in places if found[0].lower().startswith(('score"', "score'"))]
    end = 0
    for token, numbers in reply.tokens if places else ():
        end += len(token)
        if end > (place := (keyed or places)[-1]).start(1):
            return numbers if token.strip() == place[1] else {}
    return {}


def _expectation(logprobs: dict[str, float], lowest: int, highest: int) -> float | None:
    weights = [(int(token), math.exp(min(logprob, 0))) for token, logprob in logprobs.items()]
    weights = [(rating, weight) for rating, weight in weights if rating <= highest]
    total = sum(weight for rating, weight in weights if rating >= lowest)
    # To a model that writes digit by digit, "1" may be the start of 10.
    is_by_digit = all(rating < 10 for rating, _ in weights)
    unfinished = sum(weight for rating, weight in weights if is_by_digit and 0 < 10 * rating <= highest)
    if not total or unfinished > _NEGLIGIBLE_PROBABILITY * total:
        return None
    return sum(rating * weight for rating, weight in weights if rating >= lowest) / total
