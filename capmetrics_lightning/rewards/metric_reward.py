"""Any metric as a reward."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from capmetrics_lightning.data.batch import check_batch, check_ids
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS
from capmetrics_lightning.data.references import ClipReferences, as_references
from capmetrics_lightning.encoders.shared_model import serving_reward
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.metrics.base import CUT_CAPTIONS, CaptionMetric
from capmetrics_lightning.metrics.chance import AboveChanceMetric
from capmetrics_lightning.metrics.function import FunctionMetric
from capmetrics_lightning.rewards.base import Captions, Reward
from capmetrics_lightning.rewards.calling import reward_call
from capmetrics_lightning.rewards.samples import flat_texts
from capmetrics_lightning.scoring.registry import MetricLike, choose_key, is_lower_better, make_metric
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.device_memory import if_it_fits
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.transfer import CPU, upload
from capmetrics_lightning.support.warning_types import CoverageWarning, SetupWarning, warn, warns_once
from capmetrics_lightning.text.cleaning import Clean, Cleaning
from capmetrics_lightning.text.events import as_event_references
from capmetrics_lightning.text.tokenizers.language import clip_languages
from capmetrics_lightning.video.inputs import check_videos


class MetricReward(Reward):
    """The per-sample score of a metric, negated if lower is better.

    A sample that the metric skips, or whose score is not finite, gets the mean of its clip's other samples, or 0 if
    none has a score. So it has no advantage. A caption of more than 100,000 characters is cut to that length, with one
    warning. One that the metric's model cannot read to its end earns no more than an empty caption.

    Args:
        metric: A name, an instance, or a function of a caption and its references. Its scores must not depend on
            what else is scored. For ``detail`` and ``audiovisual``, the references or videos given here tell what is
            chance.
        references: The training references of each id, if the metric needs them. For ``soda_c`` and ``segment_f1``,
            their events or timed text; the captions are then timed text too.
        videos: A folder or mapping in which ids are looked up, unless each call brings its videos.
        key: Which score of a metric that has several, such as ``"bleu_4"``.
        clean: As for ``CIDErDReward``. The metric's own ``clean=`` comes first.

    Example:
        >>> MetricReward("rouge_l", {"a": ["a dog runs"]})([["a dog runs", "cats"]], ["a"])
        tensor([[1., 0.]], dtype=torch.float64)
    """

    def __init__(
        self,
        metric: MetricLike,
        references: Mapping[Any, Sequence[Any]] | None = None,
        *,
        videos: Any = None,
        key: str | None = None,
        clean: Clean = True,
    ) -> None:
        self._metric: CaptionMetric = make_metric(metric).with_defaults(Cleaning(clean)).for_reward()
        self._references = self._checked(references) if references else None
        if isinstance(self._metric, AboveChanceMetric):
            self._metric = self._metric.with_background(self._references, videos)
        cleaning = self._metric.cleaning
        kind = _label(self._metric)
        if self._metric.depends_on_corpus:
            raise ValueError(
                f"With these settings {kind} depends on the captions that are scored together, so a reward would "
                "change with its batch. Give it fixed frequencies or idf; for CIDEr, use CIDErDReward or CIDErRReward."
            )
        key = choose_key(self._metric, key, "reward", metric)
        if references is None and self._metric.can_lack_references:
            self._metric.needs_references = False
        if references is None:
            self.require_no_references()
        super().__init__(key, {**self._metric.settings, "key": key, **cleaning.signature})
        self.device = self._metric.device
        if self._references and self._metric.needs_references:
            clips = self._cleaned_clips(self._references, list(self._references))
            if objection := self._metric.objection_to_references(clips):
                raise ValueError(f"{kind} cannot read these references. {objection}")
        self._videos = videos
        # The copies that `with_references` makes add to the same count.
        self._counts: Counter[str] = Counter()
        self._save_as(references=self._references or references)
        if type(self) is MetricReward:
            self._save_as(metric=self._metric, key=key)

    def _saved_state(self) -> State:
        return super()._saved_state() | {"counts": dict(self._counts)}

    def _load_saved_state(self, state: State) -> None:
        super()._load_saved_state(state)
        self._counts.update(state.get("counts", {}))

    @property
    def truncated(self) -> int:
        """How many captions have been cut so far, for being too long to score."""
        return self._counts["truncated"]

    @eager
    @reward_call
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        scores = self._scores(captions, ids, videos)
        return scores.where(~scores.isnan(), scores.nanmean(1, keepdim=True).nan_to_num(0))

    def parts_or_nan(self, captions: Captions, ids: Ids, *, videos: Any = None) -> dict[str, Tensor]:
        if type(self).__call__ is not MetricReward.__call__ or type(self).parts is not Reward.parts:
            # A subclass has changed the values, and says nothing of samples without a score.
            return self.parts(captions, ids, videos=videos)
        return {"total": self._scores(captions, ids, videos)}

    def with_references(self, references: Mapping[Any, Sequence[str]]) -> Reward:
        other = self._copy_saved_as(references=(checked := self._checked(references)))
        other._references = checked
        return other

    def _checked(self, references: Any) -> Any:
        return as_event_references(references) if self._metric.takes_events else as_references(references)

    def _cleaned_clips(self, references: Any, names: list[str]) -> list[ClipReferences]:
        if self._metric.takes_events:
            return [ClipReferences(event.caption for one in references[name] for event in one) for name in names]
        return self._metric.cleaning.references([references[name] for name in names])

    def require_no_references(self) -> None:
        if self._metric.needs_references:
            raise ValueError(f"{_label(self._metric)} needs references. Pass those of the training split.")

    @eager
    @warns_once
    def _scores(self, captions: Captions, ids: Ids, videos: Any) -> Tensor:
        if self._references is None:
            self.require_no_references()
        metric, names = self._metric, check_ids(ids)
        texts, (clips, samples) = flat_texts(captions, names)
        texts, too_long = metric.within_limit(texts)
        if too_long:
            warn_of_cut_captions(self.name)
        self._counts["truncated"] += len(too_long)

        def for_each_sample(values: Sequence[Any]) -> list[Any]:
            return [value for value in values for _ in range(samples)]

        # Checking by clip makes errors name the clip, and reads each video's content once.
        by_clip = check_batch(
            [""] * clips,
            None if metric.takes_events else self._references,
            names,
            metric=type(metric).__name__,
            needs_references=metric.needs_references and not metric.takes_events,
        )
        checked = check_videos(self._videos if videos is None else videos, names, clips) if metric.needs_videos else []
        if metric.device != self.device:
            metric.to(self.device)
        columns = [for_each_sample(column) for column in (by_clip.references, names, checked)]
        scores, cut = self._signed_scores(texts, *columns)
        if cut:
            # What the model has not read could be anything.
            of_cut = ([column[position] for position in cut] if column else [] for column in columns)
            scores[cut] = scores[cut].fmin(self._signed_scores([""] * len(cut), *of_cut)[0])
        languages = clip_languages(self._cleaned_clips(self._references, names) if metric.needs_references else [])
        if unreadable := [clip for clip, language in enumerate(languages) if metric.objection_to(language)]:
            scores.view(clips, samples)[unreadable] = math.nan
        return scores.view(clips, samples)

    def _signed_scores(
        self, texts: list[str], references: list[Any], ids: list[str], videos: list[Any]
    ) -> tuple[Tensor, list[int]]:
        """Return scores of which more is better, and the positions of the captions that the metric has cut."""
        # Events are looked up by id, which gives their videos' durations too.
        target = self._references if self._metric.takes_events else references
        with serving_reward():
            found = self._where_it_fits(partial(self._metric.score, texts, target, ids=ids, videos=videos))
        # One infinite reward would turn the gradients of the whole batch into NaN.
        scores = found[self.name].masked_fill(found[self.name].isinf(), math.nan)
        cut = found[CUT_CAPTIONS].tolist() if CUT_CAPTIONS in found else []
        # Unlike a negation, a subtraction leaves no negative zeros.
        return 0 - scores if is_lower_better(self._metric, self.name) else scores, cut

    def _where_it_fits(self, score: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Fall back to the CPU: without its reward, a run would go on for days and learn nothing."""
        metric, device = self._metric, self._metric.work_device
        if metric.device == CPU:
            return score()
        if (found := if_it_fits(score)) is not None:
            return found
        warn(SetupWarning, f"The reward {self.name} does not fit on its device, so such steps use the CPU.")
        metric.to(CPU)
        found = score()
        metric.to(self.device)
        return {key: one if key == CUT_CAPTIONS else upload(one, device) for key, one in found.items()}


def warn_of_cut_captions(reward: str) -> None:
    warn(
        CoverageWarning,
        f"The reward {reward} scores only the first {MAX_CAPTION_CHARACTERS:,} characters of longer captions, and "
        "counts them as truncated. Limit the length of what the model generates.",
    )


def as_reward(
    choice: Reward | MetricLike, references: Mapping[Any, Sequence[str]] | None = None, *, clean: Clean = True
) -> Reward:
    """Return a reward as it is, and anything else as a ``MetricReward``, which may get its references later."""
    if isinstance(choice, Reward):
        return choice
    return MetricReward(choice, {} if references is None else references, clean=clean)


def _label(metric: CaptionMetric) -> str:
    return metric.name if isinstance(metric, FunctionMetric) else type(metric).__name__
