"""How often the test of ``results_table`` tells two equally good systems apart: python -m benchmarks.seeds

A trial draws clips of MSR-VTT test. For each clip, a run takes the caption of a better or of a worse public captioner.
The chance of the better one depends on the system's luck with that clip, and on how good the run's seed is.
"""

from dataclasses import replace

import numpy as np

from benchmarks.timing import data_folder
from capmetrics_lightning import evaluate
from capmetrics_lightning.analysis.reduction import Reducer, find_reducers
from capmetrics_lightning.analysis.resampling import Resampling
from capmetrics_lightning.analysis.results.significance import holm, p_values
from tests.support.datasets import msrvtt_test, read_json

CLIPS = 200
TRIALS = 500
SEED_SPREADS = (0.0, 0.5)
Pool = list[tuple[Reducer, np.ndarray]]


def trial(generator: np.random.Generator, pool: Pool, seeds: int, spread: float) -> tuple[float, bool]:
    """Return the share of uncorrected p-values up to 0.05, and whether any corrected one is."""
    clips = generator.integers(pool[0][1].shape[1], size=CLIPS)
    chances = generator.random((2, 1, CLIPS)) + generator.normal(0, spread, (2, seeds, 1))
    picks = (generator.random((2, seeds, CLIPS)) < chances).astype(int)
    resampling, found = Resampling(0.95, 200, int(generator.integers(2**31))), []
    for scorer, rows in pool:
        systems = [
            [replace(scorer, statistics=replace(scorer.statistics, rows=dict(enumerate(run)))) for run in system]
            for system in rows[picks, clips]
        ]
        # Of BLEU's keys, the last is BLEU-4.
        found.append(p_values(*systems, resampling)[-1])
    return float(np.mean(np.array(found) <= 0.05)), min(holm(found)) <= 0.05


def main() -> None:
    vidil, references = msrvtt_test(data_folder())
    frames = read_json(data_folder() / "msrvtt/blip_frame_captions.json")
    runs = {clip: frames[clip][0] for clip in vidil}, vidil
    worse, better = (find_reducers(evaluate(run, references))[0] for run in runs)
    pool = [(one, np.stack([one.rows(list(vidil)), better[name].rows(list(vidil))])) for name, one in worse.items()]
    generator = np.random.default_rng(0)
    print("| Seeds | Seeds are equally good | Seeds differ widely |\n|---:|---:|---:|")
    for seeds in (2, 3, 5):
        rates = [np.mean([trial(generator, pool, seeds, spread) for _ in range(TRIALS)], 0) for spread in SEED_SPREADS]
        print(f"| {seeds} | {' | '.join(f'{each:.1%} / {whole:.1%}' for each, whole in rates)} |", flush=True)


if __name__ == "__main__":
    main()
