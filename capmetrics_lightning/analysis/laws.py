"""Checking a user's metric against the laws that this package's own metrics keep."""

import io
import math
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from capmetrics_lightning.analysis.reduction import find_reducers
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.registry import MetricLike, make_metric
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.warning_types import SetupWarning, warn

_SAMPLES = {
    "A goat climbs a ramp.": ["A brown goat climbs a wooden ramp.", "A goat walks up a ramp."],
    "a woman is painting a small boat": ["A woman paints a boat blue."],
    "two boys fly a kite on a hill by the sea": ["Children fly a kite.", "Two boys play outside.", "A kite flies."],
    "a man a man a man": ["A man slices an onion.", "Someone is cooking."],
    "rain": ["Rain falls on a café's roof.", "It is raining."],
    "a cat chases a dog": ["A dog chases a cat."],
    "People are dancing.": ["People are dancing.", "A crowd dances at a wedding."],
}
_EARLY_OUTPUTS = ("", " ", "!!", "é 猫", "the " * 300)


def check_metric(
    metric: MetricLike | type[CaptionMetric],
    captions: Sequence[Any] | None = None,
    references: Sequence[Sequence[Any]] | None = None,
    *,
    videos: Sequence[Any] | None = None,
    tolerance: float = 1e-6,
) -> None:
    """Try a metric in the ways that training and analysis will, and raise an ``AssertionError`` that lists broken laws.

    Ranks are played by copies whose states are merged, so no process is started. The given metric is not changed.

    Args:
        metric: A function, a name, an instance, or a class that needs no options.
        captions: Three or more samples that score differently. By default, a few made-up English ones.
        references: Those of each caption.
        videos: One a caption, for a metric that looks at them.
        tolerance: How far two scores that should be equal may differ, absolutely or relatively.

    Example:
        >>> check_metric("rouge_l")
    """
    made = make_metric(metric() if isinstance(metric, type) else metric).clone()
    made.reset()
    if captions is None and references is None:
        captions, references = list(_SAMPLES), list(_SAMPLES.values())
    if captions is None or len(captions) < 3:
        raise ValueError("captions must hold three or more samples, to try in several batches.")
    trial, broken = _Trial(made, captions, references, videos, tolerance), []
    for law, check in _LAWS.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                check(trial)
        except Exception as error:
            broken.append((f"- {law}: {error if isinstance(error, AssertionError) else repr(error)}", error))
    if broken:
        lines = "\n".join(line for line, _ in broken)
        raise AssertionError(f"{made.name} breaks {len(broken)} of {len(_LAWS)} laws.\n{lines}") from broken[0][1]
    try:
        torch.save(made, io.BytesIO())
    except Exception as error:
        warn(
            SetupWarning,
            f"{made.name} cannot be pickled, which strategies that spawn processes need: {error}",
        )


class _Trial:
    """A metric, its samples, and their report when they are scored in one batch."""

    def __init__(self, metric: CaptionMetric, captions: Any, references: Any, videos: Any, tolerance: float) -> None:
        self.metric, self.positions, self._tolerance = metric, range(len(captions)), tolerance
        self._columns = {
            "preds": captions,
            "target": references,
            "videos": videos,
            "ids": list(map(str, self.positions)),
        }
        self.expected = metric.clone().evaluate(**self.arguments(self.positions))

    def arguments(self, positions: Iterable[int]) -> dict[str, Any]:
        chosen = list(positions)
        return {name: [column[at] for at in chosen] for name, column in self._columns.items() if column is not None}

    def fed(self, positions: Sequence[int], batch_size: int, metric: CaptionMetric | None = None) -> CaptionMetric:
        metric = self.metric.clone() if metric is None else metric
        for start in range(0, len(positions), batch_size):
            metric.update(**self.arguments(positions[start : start + batch_size]))
        return metric

    def expect(self, found: float, expected: float, what: str) -> None:
        is_close = math.isclose(found, expected, rel_tol=self._tolerance, abs_tol=self._tolerance)
        if not (is_close or (math.isnan(found) and math.isnan(expected))):
            raise AssertionError(f"{what} is {found}, against {expected} when all samples come in one batch.")

    def expect_report(self, report: Report) -> None:
        for key, scores in self.expected.samples.items():
            for name in scores.keys() | report.samples[key].keys():
                found = report.samples[key].get(name, math.nan)
                self.expect(found, scores.get(name, math.nan), f"{key} of sample {name}")
            self.expect(report.corpus[key], self.expected.corpus[key], key)


def _batches(trial: _Trial) -> None:
    for positions, batch_size in ((trial.positions, 1), (trial.positions[::-1], 2)):
        trial.expect_report(trial.fed(positions, batch_size).report())


def _ranks(trial: _Trial) -> None:
    # The first rank is empty, and the last repeats a sample as a distributed sampler would.
    gathered = trial.metric.clone()
    for shard in (trial.positions[::2], [*trial.positions[1::2], 0]):
        gathered.merge_state(trial.fed(shard, 3))
    trial.expect_report(gathered.report())


def _reset(trial: _Trial) -> None:
    metric = trial.fed(trial.positions[::-1], 2)
    metric.compute()
    metric.reset()
    trial.expect_report(trial.fed(trial.positions, 3, metric).report())


def _precision(trial: _Trial) -> None:
    metric, usual = trial.fed(trial.positions[:1], 1), torch.get_default_dtype()
    metric.half()
    # This is what Lightning's "bf16-true" does around a step.
    torch.set_default_dtype(torch.bfloat16)
    try:
        report = trial.fed(trial.positions[1:], 3, metric).report()
    finally:
        torch.set_default_dtype(usual)
    trial.expect_report(report)


def _isolation(trial: _Trial) -> None:
    before = torch.get_rng_state()
    metric = trial.fed(trial.positions, 3)
    if not torch.equal(before, torch.get_rng_state()):
        raise AssertionError("it draws from torch's global generator, which changes the training run.")
    if held := [name for name, _ in metric.named_parameters()]:
        raise AssertionError(f"{held[0]} would join the model's parameters and checkpoints. Keep a network in a tuple.")


def _analysis(trial: _Trial) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trial.expected.save(Path(folder, "report.json"))
        find_reducers(Report.load(Path(folder, "report.json")))


def _early_outputs(trial: _Trial) -> None:
    for caption in () if trial.metric.takes_events else _EARLY_OUTPUTS:
        arguments = trial.arguments(trial.positions)
        arguments["preds"][0] = caption
        try:
            trial.metric.clone().evaluate(**arguments)
        except Exception as error:
            raise AssertionError(f"the caption {caption!r:.30} gives {error!r}") from error


_LAWS: dict[str, Callable[[_Trial], None]] = {
    "Batch size and order do not matter": _batches,
    "The number of ranks does not matter": _ranks,
    "A reset forgets everything": _reset,
    "Half precision does not change the scores (name the dtype of every tensor)": _precision,
    "The model and its random state are left alone": _isolation,
    "A saved report can be resampled": _analysis,
    "What an untrained model writes is scored or skipped": _early_outputs,
}
