"""``transformers serve`` with a model that is too small to judge, and is made to copy a verdict instead."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from capmetrics_lightning import CLAIR, Judge, RubricScore, evaluate
from tests.support.text_models import require_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLE = [
    {"role": "user", "content": 'Rate "a cat" against ["a cat"] in JSON.'},
    {"role": "assistant", "content": '{"score": 4}'},
]


@pytest.fixture
def url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", require_model(MODEL), "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", str(port)]
    environment = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
    try:
        while True:
            assert process.poll() is None, (tmp_path / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*no log-probabilities")
def test_a_real_server(url, tmp_path):
    def run():
        judge = Judge(MODEL, base_url=url, max_tokens=16, concurrency=2, timeout=200, cache_dir=tmp_path / "cache")
        question = "Rate {caption} against {references} in JSON."
        metrics = [
            CLAIR(judge, prompts=[*EXAMPLE, {"role": "user", "content": question}]),
            RubricScore(
                judge, "Rate", prompts=[*EXAMPLE, {"role": "user", "content": "{criterion:plain}" + question[4:]}]
            ),
        ]
        return evaluate({"a": "a dog", "b": "rain"}, {"a": ["a dog"], "b": ["rain"]}, metrics), judge.usage

    (report, paid), (again, cached) = run(), run()
    assert report.counts["scored"] == 2
    # Both metrics send the same messages, and map the same rating to their own range.
    assert report.corpus["rubric"] == pytest.approx((100 * report.corpus["clair"] - 1) / 4, abs=0.25)
    assert paid.prompt_tokens > paid.completion_tokens > paid.requests >= 4
    assert (again, cached.requests, cached.cached) == (report, 0, 4)
