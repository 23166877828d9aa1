import os

import pytest

# MLflow reports its use to its makers unless it is told not to before it is imported.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


class MLflowStore:
    """A folder with one run."""

    def __init__(self, folder):
        self.folder, self.uri = folder, folder.as_uri()

    def artifact(self, name):
        (path,) = self.folder.glob(f"*/*/artifacts/{name}")
        return path.read_text()

    def history(self, key):
        import mlflow

        (artifacts,) = self.folder.glob("*/*/artifacts")
        return mlflow.MlflowClient(self.uri).get_metric_history(artifacts.parent.name, key)


@pytest.fixture
def mlflow_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.chdir(tmp_path)
    yield MLflowStore(tmp_path / "mlruns")
    import mlflow

    mlflow.end_run()
