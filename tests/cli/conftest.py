import json
import shlex

import pytest
from click.testing import CliRunner

from capmetrics_lightning.cli.main import main

# Half of the first run's captions equal their reference and half share no word with it, so its ROUGE-L is 0.5.
REFERENCES = {f"v{number}": [f"a dog runs to tree{number}"] * 2 for number in range(100)}
PERFECT = {name: texts[0] for name, texts in REFERENCES.items()}
HALF = {name: text if number % 2 else "two cats" for number, (name, text) in enumerate(PERFECT.items())}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the command in this process, in a folder that holds references and two runs."""
    monkeypatch.chdir(tmp_path)
    for name, content in (("refs", REFERENCES), ("half", HALF), ("perfect", PERFECT)):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))

    def run_command(line, *arguments, status=0):
        result = CliRunner().invoke(
            main, [*shlex.split(line), *map(str, arguments)], catch_exceptions=False, color=True
        )
        assert result.exit_code == status, result.output
        return result

    return run_command
