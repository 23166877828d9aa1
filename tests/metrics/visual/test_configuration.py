"""The visual metrics can be named in a LightningCLI configuration."""

import os

import jsonargparse
import pytest

from capmetrics_lightning import CaptionMetric
from tests.support.tiny_clip import TINY_CLIP


@pytest.mark.parametrize("in_encoder", [False, True])
@pytest.mark.parametrize(
    ("kind", "argument", "options", "frames"),
    [
        ("CLIPScore", "model", {}, "uniform-10"),
        ("RefCLIPScore", "model", {"middle": True}, "middle"),
        ("EMScoreRef", "model", {"idf": "words"}, "all"),
        ("PACScore", "checkpoint", {"num_frames": 3}, "uniform-3"),
    ],
)
def test_a_metric_survives_a_saved_configuration(kind, argument, options, frames, in_encoder):
    model = os.fspath(TINY_CLIP)
    if in_encoder:
        model = {"class_path": "capmetrics_lightning.CLIPEncoder", "init_args": {"model": model, "batch_size": 2}}
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(CaptionMetric, "metric")
    given = {"metric": {"class_path": f"capmetrics_lightning.{kind}", "init_args": {argument: model, **options}}}
    saved = parser.parse_string(parser.dump(parser.parse_object(given)))
    instantiate = getattr(parser, "instantiate", None) or parser.instantiate_classes
    assert instantiate(saved).metric.settings["frames"] == frames
