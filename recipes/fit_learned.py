"""Fit the weights that NNEval and LCEval ship with, and show how they rank captions of held-out images.

    python recipes/fit_learned.py karpathy_ref.json karpathy_cand.json --output weights

Both files are in the data folder of github.com/JoshuaFeinglass/SMURF. They cover COCO's 5,000 Karpathy test images;
the second has four captions of each, a person's and then three captioners'. No rating is read.
"""

import argparse
from pathlib import Path
from random import Random

from capmetrics_lightning import LCEval, NNEval, References
from capmetrics_lightning.metrics.learned.classifier import HELD_OUT_SHARE
from capmetrics_lightning.metrics.learned.examples import CORRUPTED, HUMAN, MACHINE, OTHER_CLIP, Examples, draw_examples
from capmetrics_lightning.metrics.learned.training_data import check_training_data

SEED = 0
PAIRS = [(HUMAN, MACHINE), (HUMAN, OTHER_CLIP), (HUMAN, CORRUPTED), (MACHINE, OTHER_CLIP)]


def held_out_examples(human: dict[str, list[str]], machine: dict[str, list[str]]) -> Examples:
    """Make the draws that ``fit`` makes, to find the examples that it does not learn from."""
    rng = Random(SEED)
    parts = check_training_data(human, machine, None).hold_out(HELD_OUT_SHARE, rng)
    return [draw_examples(part, rng, corruptions=True) for part in parts][1]


def win_rates(scores: list[float], kinds: list[str]) -> list[float]:
    """Return how often the first of each pair of kinds scores higher against the same references; a tie counts half."""
    turns: list[dict[str, float]] = []
    for kind, score in zip(kinds, scores, strict=True):
        if kind == HUMAN:
            turns.append({})
        turns[-1][kind] = score
    gaps = [[turn[first] - turn[second] for turn in turns if second in turn] for first, second in PAIRS]
    return [sum((gap > 0) + (gap == 0) / 2 for gap in pair) / len(pair) for pair in gaps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("references", type=Path)
    parser.add_argument("candidates", type=Path)
    parser.add_argument("--output", type=Path, required=True, help="A folder for the two files.")
    parser.add_argument("--paper-recipe", action="store_true", help="Learn from machine captions alone, to compare.")
    arguments = parser.parse_args()

    references, candidates = References.load(arguments.references), References.load(arguments.candidates)
    human = {image: [*references[image], captions[0]] for image, captions in candidates.items()}
    machine = {image: list(captions[1:]) for image, captions in candidates.items()}
    examples = held_out_examples(human, machine)
    for kind in (NNEval, LCEval):
        metric = kind(paper_recipe=arguments.paper_recipe).fit(human, machine_captions=machine, seed=SEED)
        metric.save(arguments.output / f"{metric.registry_name}.safetensors")
        scores = metric.score(examples.batch.captions, examples.batch.references)[metric.name]
        print(f"{metric.name}: epoch {metric.training_record['kept_epoch']}, weights {metric.settings['weights']}")
        for (first, second), rate in zip(PAIRS, win_rates(scores.tolist(), examples.kinds), strict=True):
            print(f"  {first} above {second}: {rate:.1%}")


if __name__ == "__main__":
    main()
