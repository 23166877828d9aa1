"""Against the protocols written plainly over pycocoevalcap."""

import random

import pytest

from capmetrics_lightning import DenseCaptionScores, EventReferences, SODA_c, evaluate
from capmetrics_lightning.metrics.dense import table
from tests.support.activitynet import activitynet_events, disturbed
from tests.support.oracle_dense import plain_dense, plain_paragraph, plain_soda
from tests.support.samples import SUBJECTS, sentence

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PROTOCOLS = {"dense": plain_dense, "soda_c": plain_soda, "paragraph": plain_paragraph}


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def awkward_events(seed, videos, fewest):
    """Times on a coarse grid give ties, and events of no length or that end before they start."""
    generator = random.Random(seed)

    def event():
        start, text = generator.randint(-1, 6), sentence(generator, generator.choice(SUBJECTS))
        return start, start + generator.randint(-1, 8), generator.choice([text] * 8 + ["", f"{text} {text}"])

    return {video: [event() for _ in range(generator.randint(fewest, 6))] for video in videos}


@pytest.fixture(scope="module")
def mixture(data):
    """Real videos with exact and with disturbed times, and made-up ones, some of which only one file has."""
    real, files = activitynet_events(data, 24)
    predictions = {**disturbed(real), **dict(list(real.items())[::2]), **awkward_events(0, map(str, range(2, 22)), 0)}
    made_up = awkward_events(1, map(str, range(16)), 1), awkward_events(2, map(str, range(4, 20)), 1)
    return predictions, [one | other for one, other in zip(files, made_up, strict=True)]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_real_and_awkward_videos(name, mixture, jar, monkeypatch):
    predictions, files = mixture
    expected = PROTOCOLS[name](jar, predictions, files)
    assert evaluate(predictions, EventReferences(*files), name).corpus == close(expected)
    monkeypatch.setattr(table, "_PAIRS_AT_ONCE", 100)
    assert evaluate(predictions, EventReferences(*files), name).corpus == close(expected)


def test_options(mixture, jar):
    predictions, files = mixture
    options = {"thresholds": [0, 0.45], "max_events": 2}
    report = evaluate(predictions, EventReferences(*files), [DenseCaptionScores(**options), SODA_c(annotations="best")])
    expected = plain_dense(jar, predictions, files, **options) | plain_soda(jar, predictions, files, "best")
    assert report.corpus == close(expected)


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("change", [dict, disturbed])
def test_the_whole_of_activitynet(name, change, data, jar):
    predictions, files = activitynet_events(data)
    predictions = change(predictions)
    paths = [data / f"activitynet/val_{number}.json" for number in (1, 2)]
    assert evaluate(predictions, paths, name).corpus == close(PROTOCOLS[name](jar, predictions, files))
