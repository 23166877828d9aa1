"""Find the exponents of Fidelity's four content parts.

    python recipes/fit_fidelity.py vid_cans_score_dict.json

It uses every second one of the first 1,000 VATEX-EVAL clips in id order, and no other clip. Those ratings ask whether a
caption is true and hardly whether it says enough, so the objective also counts how often a person's caption beats a
vague one: the first two words of a reference.
"""

import argparse
import itertools
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from capmetrics_lightning import Fidelity

TUNING_CLIPS = 1000
CONTENT = ("similarity", "precision", "recall", "entailment")
# In twentieths, each at least three: a part that these clips do not need may matter on others.
GRID = [np.array(steps) / 20 for steps in itertools.product(range(3, 12), repeat=4) if sum(steps) == 20]
WEIGHT_OF_VAGUE_PAIRS = 0.1


def scorer(metric: Fidelity, captions: list[str], references: list[list[str]]) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from exponents to the captions' scores."""
    parts = {key: values.numpy() for key, values in metric.score(captions, references).items()}
    content = np.stack([parts[f"fidelity_{part}"] for part in CONTENT], axis=1)
    return lambda exponents: (content**exponents).prod(1) * parts["fidelity_consistency"] * parts["fidelity_fluency"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("vatex_eval", type=Path)
    by_id = json.loads(parser.parse_args().vatex_eval.read_text(encoding="utf-8"))
    clips = [by_id[name] for name in sorted(by_id)[:TUNING_CLIPS:2]]
    ratings = np.concatenate([json.loads(clip["scores"]) for clip in clips])
    references = [clip["refs"][0] for clip in clips]
    each = len(clips[0]["cands"])

    metric = Fidelity()
    captions = [caption for clip in clips for caption in clip["cands"]]
    rated = scorer(metric, captions, [texts for texts in references for _ in range(each)])
    vague = scorer(metric, [" ".join(texts[0].split()[:2]) for texts in references], references)

    results = []
    for exponents in GRID:
        scores = rated(exponents)
        tau = np.mean([kendalltau(scores, rater).statistic for rater in ratings.T])
        # A clip's first candidate is the best-rated kind, and describes that very clip.
        beaten = np.mean(scores[::each] > vague(exponents))
        results.append((tau + WEIGHT_OF_VAGUE_PAIRS * beaten, tau, beaten, exponents.tolist()))
    for _, tau, beaten, exponents in sorted(results, reverse=True)[:5]:
        print(f"{dict(zip(CONTENT, exponents, strict=True))}: tau-b {tau:.4f}, vague captions beaten {beaten:.3f}")


if __name__ == "__main__":
    main()
