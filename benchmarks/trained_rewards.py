"""What training on each reward does to every score: the table and the captions of docs/self-critical.md.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.trained_rewards FOLDER

It runs recipes/msrvtt.py for each reward that has no report in FOLDER yet, which takes about three hours on two cores.
"""

import subprocess
import sys
from pathlib import Path

from safetensors.torch import load_file

from benchmarks.timing import data_folder
from capmetrics_lightning import References, Report, SigLIPScore, compare, confidence_intervals, evaluate

RECIPE = Path(__file__).parents[1] / "recipes/msrvtt.py"
# A step with a model in its reward takes seconds on a CPU, so those runs are shorter.
RUNS = {
    "none": "--reward none",
    "cider_d": "--reward cider_d",
    "mix": "--reward cider_d siglip --epochs 20 8",
    "siglip": "--reward siglip --epochs 20 3",
    "fidelity": "--reward fidelity --epochs 20 6",
}
WITH_INTERVALS = ("cider_d", "siglip_score", "fidelity")
DIAGNOSTICS = ("length", "distinct_captions", "vocabulary", "repeated_ngrams", "dangling_endings")


def main() -> None:
    folder, data = Path(sys.argv[1]), data_folder() / "msrvtt"
    annotations, features = data / "test_videodatainfo.json.zip", data / "siglip_frames.safetensors"
    files = {"first stage": folder / "none/cross_entropy.report.json"}
    for name, choice in RUNS.items():
        files[name] = folder / name / "self_critical.report.json"
        if not files[name].exists():
            options = ["--features", features, *choice.split(), "--output", folder / name]
            subprocess.run([sys.executable, RECIPE, data / "clips", annotations, *options], check=True)

    references, videos = References.load(annotations), load_file(features)
    metrics = ["cider_d", SigLIPScore(num_frames=None), "fidelity", *DIAGNOSTICS]
    reports = {}
    for name, file in files.items():
        captions = dict(Report.load(file).captions)
        reports[name] = evaluate(captions, {clip: references[clip] for clip in captions}, metrics, videos=videos)

    keys = (*WITH_INTERVALS, *DIAGNOSTICS)
    print(f"| Run | {' | '.join(keys)} |\n|---|{'---:|' * len(keys)}")
    for name, report in reports.items():
        bounds = confidence_intervals(report)
        cells = [f"{report.corpus[key]:.3f} ± {(bounds[key].high - bounds[key].low) / 2:.3f}" for key in WITH_INTERVALS]
        print(f"| {name} | {' | '.join(cells)} | {' | '.join(f'{report.corpus[key]:.3g}' for key in DIAGNOSTICS)} |")
    for name in RUNS:
        print(f"\n{name}, against the first stage:\n{compare(reports['first stage'], reports[name])}")
    for clip in sorted(captions)[::20]:
        print(f"\n{clip}: {references[clip][0]}")
        print("\n".join(f"    {name}: {report.captions[clip]}" for name, report in reports.items()))


if __name__ == "__main__":
    main()
