"""Check a GPU against the CPU, and time both: python -m benchmarks.gpu

It needs no network, Java or data folder. METEOR is left out without pycocoevalcap's data, and the logger without wandb.
"""

import argparse
import sys
import traceback

import torch

from benchmarks.gpu.checks import CHECKS, default_metrics, is_installed
from benchmarks.gpu.timings import cases, median_seconds, plain_and_compiled_step
from benchmarks.machine import processor
from benchmarks.timing import print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--quick", action="store_true", help="run each timed case twice, on few clips")
    parser.add_argument("--compile", action="store_true", help="at the end, time a compiled step; that takes minutes")
    options = parser.parse_args()
    # A run that is cut off keeps the rows that it has.
    sys.stdout.reconfigure(line_buffering=True)
    device = options.device
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device. --device cpu tries the command itself.")
    name = f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}" if device == "cuda" else "No GPU"
    print(f"{name}, {processor()}, torch {torch.__version__}. Metrics: {', '.join(default_metrics())}.", end=" ")
    print(f"W&B is {'used offline' if is_installed('wandb') else 'not installed'}.\n")

    clips = 64 if options.quick else 2990
    print_header("CPU", device.upper())
    for (case, on_cpu, repeats), (_, on_device, _) in zip(cases("cpu", clips), cases(device, clips), strict=True):
        repeats = 1 if options.quick else repeats
        print_row(case, median_seconds(on_cpu, "cpu", repeats), median_seconds(on_device, device, repeats))
    print()

    rows, failures = [], 0
    for check in CHECKS:
        try:
            difference, allowed = check(device)
        except Exception:
            traceback.print_exc()
            difference, allowed = float("nan"), 0
        failures += not difference <= allowed
        rows.append(f"| {check.__doc__} | {difference:.1g} | {'passed' if difference <= allowed else 'FAILED'} |")
    print("| Check | Largest difference from the CPU | |\n|---|---:|---|", *rows, "", sep="\n")

    if options.compile:
        plain, compiled = (median_seconds(step, device, 200) for step in plain_and_compiled_step(device))
        print_header("Plain", "Compiled")
        print_row("CIDEr-D reward with advantages and loss", plain, compiled)
    if failures:
        sys.exit(f"{failures} checks failed.")


if __name__ == "__main__":
    main()
