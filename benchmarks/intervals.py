"""Intervals and paired tests on MSR-VTT test, beside plain loops: python -m benchmarks.intervals

The loops get the same statistics as arrays, and pick, sum and reduce the rows of one resample at a time. With
--coverage, the test set stands for the population instead, and samples of it show how often each method errs.
"""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.timing import data_folder, median_seconds, print_header, print_row
from capmetrics_lightning import Report, compare, confidence_intervals, evaluate
from capmetrics_lightning.analysis.reduction import find_reducers
from tests.support.datasets import msrvtt_test, read_json

RESAMPLES = 1000
TRIALS = 1000
KEYS = ("bleu_4", "meteor", "rouge_l", "cider_d")


def looped_intervals(report: Report) -> list[np.ndarray]:
    generator, ids, bounds = np.random.default_rng(0), list(report.captions), []
    for scorer in find_reducers(report)[0].values():
        rows, count = scorer.rows(ids), len(ids)
        scores = [scorer.reduce(rows[generator.integers(count, size=count)].sum(0), count) for _ in range(RESAMPLES)]
        bounds.extend(np.quantile(scores, [0.025, 0.975], axis=0).T)
    return bounds


def looped_comparison(a: Report, b: Report) -> list[list[np.ndarray]]:
    generator, ids, gaps = np.random.default_rng(0), list(a.captions), []
    for scorer, other in zip(find_reducers(a)[0].values(), find_reducers(b)[0].values(), strict=True):
        first, second, count = scorer.rows(ids), other.rows(ids), len(ids)
        for _ in range(RESAMPLES):
            drawn, swap = generator.integers(count, size=count), generator.random((count, 1)) < 0.5
            pairs = (first[drawn], second[drawn]), (np.where(swap, second, first), np.where(swap, first, second))
            gaps.append([scorer.reduce(y.sum(0), count) - scorer.reduce(x.sum(0), count) for x, y in pairs])
    return gaps


def print_speed(a: Report, b: Report) -> None:
    ours = [(interval.low, interval.high) for interval in confidence_intervals(b).values()]
    assert np.allclose(ours, looped_intervals(b), atol=0.003)
    print_header("Plain loop")
    for case, loop, function in (
        ("confidence_intervals", lambda: looped_intervals(b), lambda: confidence_intervals(b)),
        ("compare", lambda: looped_comparison(a, b), lambda: compare(a, b)),
    ):
        print_row(f"`{case}`, default metrics", median_seconds(loop, 3), median_seconds(function, 5))


def sample_of(picks: list[tuple[Report, str]]) -> Report:
    """Return a report of these clips of these runs, numbered anew."""
    corpus, samples, statistics = {}, {}, {}
    for name, scorer in find_reducers(picks[0][0])[0].items():
        rows = {str(number): run.statistics[name].rows[clip] for number, (run, clip) in enumerate(picks)}
        statistics[name] = replace(scorer.statistics, rows=rows)
        scores = scorer.reduce(np.sum(list(rows.values()), axis=0), len(rows))
        corpus.update(zip(scorer.statistics.keys, scores, strict=True))
        for key in scorer.statistics.keys:
            samples[key] = {str(number): run.samples[key][clip] for number, (run, clip) in enumerate(picks)}
    return replace(picks[0][0], corpus=corpus, samples=samples, statistics=statistics, captions=dict.fromkeys(rows, ""))


def print_coverage(a: Report, b: Report) -> None:
    generator, ids, runs = np.random.default_rng(0), list(a.captions), (a, b)
    print(f"| Clips | {' | '.join(KEYS)} |\n|---:|{'---:|' * len(KEYS)}")
    for size in (50, 500):
        covered, rejected = [], []
        for seed in range(TRIALS):
            clips = [ids[position] for position in generator.integers(len(ids), size=size)]
            intervals = confidence_intervals(sample_of([(b, clip) for clip in clips]), seed=seed)
            covered.append([intervals[key].low <= b.corpus[key] <= intervals[key].high for key in KEYS])
            # Dealing each clip's two captions at random makes two runs that are equally good.
            dealt = list(zip(generator.integers(2, size=size), clips, strict=True))
            hands = [sample_of([(runs[coin ^ side], clip) for coin, clip in dealt]) for side in (0, 1)]
            tests = compare(*hands, seed=seed)
            rejected.append([tests[key].p_value <= 0.05 for key in KEYS])
        rates = zip(np.mean(covered, axis=0), np.mean(rejected, axis=0), strict=True)
        print(f"| {size} | {' | '.join(f'{inside:.1%} / {false:.1%}' for inside, false in rates)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coverage", action="store_true")
    measure = print_coverage if parser.parse_args().coverage else print_speed
    vidil, references = msrvtt_test(data_folder())
    frames = read_json(data_folder() / "msrvtt/blip_frame_captions.json")
    measure(evaluate({clip: frames[clip][0] for clip in vidil}, references), evaluate(vidil, references))


if __name__ == "__main__":
    main()
