import numpy as np
import pytest
from safetensors.numpy import load_file

from capmetrics_lightning.metrics.learned.classifier import SHIPPED_WEIGHTS
from tests.recipes.running import run_recipe
from tests.support.spacy_models import require_pipeline


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_recipe_gives_the_shipped_weights(data, tmp_path):
    require_pipeline("en_core_web_md")
    files = data / "coco/karpathy_ref.json", data / "coco/karpathy_cand.json"
    run_recipe("fit_learned.py", *files, "--output", tmp_path, folder=tmp_path)
    for name in ("nneval.safetensors", "lceval.safetensors"):
        fitted, shipped = load_file(tmp_path / name), load_file(SHIPPED_WEIGHTS / name)
        assert fitted.keys() == shipped.keys()
        for key, values in shipped.items():
            np.testing.assert_allclose(fitted[key], values, rtol=0, atol=1e-6)
