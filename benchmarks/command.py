"""``capmetrics score`` from start to exit, beside a script that calls pycocoevalcap: python -m benchmarks.command"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import data_folder, median_seconds, print_header, print_row
from tests.support.datasets import msrvtt_test

OURS = "from capmetrics_lightning.__main__ import run; run()"
THEIRS = """
import json, sys
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

predictions, references = (json.load(open(path)) for path in sys.argv[1:])
res = PTBTokenizer().tokenize({name: [{"caption": text}] for name, text in predictions.items()})
gts = PTBTokenizer().tokenize({name: [{"caption": text} for text in clip] for name, clip in references.items()})
for scorer in (Bleu(4), Meteor(), Rouge(), Cider()):
    print(scorer.compute_score(gts, res)[0])
"""


def process_seconds(program: str, *arguments: object) -> float:
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return median_seconds(partial(subprocess.run, command, check=True, capture_output=True), 3)


def main() -> None:
    predictions, references = msrvtt_test(data_folder())
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "predictions.json"), Path(folder, "references.json")
        print_header("pycocoevalcap")
        for case, clips in (("MSR-VTT test", None), ("Three of its clips", 3)):
            for path, content in zip(files, (predictions, references), strict=True):
                path.write_text(json.dumps({name: content[name] for name in list(predictions)[:clips]}))
            print_row(case, process_seconds(THEIRS, *files), process_seconds(OURS, "score", *files))


if __name__ == "__main__":
    main()
