"""The flags that several subcommands share."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from capmetrics_lightning.cli.assignments import parts_of_assignment
from capmetrics_lightning.support.storage import PathLike

Command = TypeVar("Command", bound=Callable[..., Any])
Settings = TypeVar("Settings")


class _FileOrURL(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # A Path would drop one of the two slashes.
        return value if isinstance(value, str) and "://" in value else super().convert(value, param, ctx)


INPUT_FILE = _FileOrURL(exists=True, dir_okay=False, path_type=Path)
CAPTIONS = _FileOrURL(exists=True, path_type=Path)
OUTPUT_FILE = _FileOrURL(dir_okay=False, writable=True, path_type=Path)
FOLDER_OR_URL = _FileOrURL(exists=True, file_okay=False)
INPUT_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


floor_option = click.option("--floor", is_flag=True, help="Add the score of captions that never saw their video.")


def take(kind: type[Settings], flags: dict[str, Any]) -> Settings:
    """Make a dataclass from the flags that have the names of its fields."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: flags[name] for name in names if name in flags})


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse to write over a file that the same call reads or writes."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if Path(path).resolve() in taken:
            raise click.UsageError(f"Writing {path} would replace another file of this command. Choose another name.")
        taken.add(Path(path).resolve())


def find_modules_here() -> None:
    """An installed command, unlike ``python -m``, does not look for modules in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _checked_assignments(_: click.Context, __: click.Parameter, assignments: tuple[str, ...]) -> tuple[str, ...]:
    """Options are checked before arguments, so a key after ``--set judge.api_key`` is not echoed as a missing file."""
    for assignment in assignments:
        parts_of_assignment(assignment)
    return assignments


videos_option = click.option("--videos", type=INPUT_FOLDER, help="A folder of videos or images, named by id.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Fixes the draws.")
tokenizer_option = click.option(
    "--tokenizer",
    metavar="NAME",
    help="By default it follows the references. Or ptb, unicode, chinese, or none for text that is tokenized already.",
)
model_options = _together(
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="METRIC.OPTION=VALUE",
        callback=_checked_assignments,
        help="An option of a metric, such as cider_d.frequencies=coco-val. May be repeated.",
    ),
    click.option("--device", metavar="NAME", help="Where to compute, such as cuda. The default is cpu."),
    click.option("--clip-model", metavar="MODEL", help="The model of the CLIP metrics, if not the published one."),
    click.option(
        "--feature-cache",
        type=click.Path(file_okay=False, path_type=Path),
        help="A folder that keeps the features of videos between runs.",
    ),
)
metric_options = _together(
    click.option(
        "--metrics",
        "-m",
        multiple=True,
        metavar="NAMES",
        help="Names with commas between them, or module:name for one of your own. The default is "
        "bleu,meteor,rouge_l,cider_d, with cider_r for paragraphs and meteor for English only; for dense captioning, "
        "dense,soda_c.",
    ),
    videos_option,
    tokenizer_option,
    click.option(
        "--time-unit",
        metavar="UNIT",
        help="That of the times in predicted text, if they are bins: vtimellm, vid2seq, grounded_videollm, or the "
        "number that stands for a video's end.",
    ),
    model_options,
    click.option("--judge", metavar="MODEL", help="The model that judged metrics ask, or module:function."),
    click.option("--judge-url", metavar="URL", help="Its OpenAI-compatible server. See also --set judge.OPTION=VALUE."),
)
reference_options = _together(
    click.option("--split", metavar="NAMES", help="The split of the references, several with commas, or all."),
    click.option("--reference-field", metavar="NAME", help="The key or column of the references, if not guessed."),
    click.option("--reference-id-field", metavar="NAME", help="The key or column of their ids."),
    click.option("--encoding", metavar="NAME", help="That of all the text files, if not UTF-8, such as cp949."),
)
file_options = _together(
    reference_options,
    click.option("--prediction-field", metavar="NAME", help="The key or column of the predictions, if not guessed."),
    click.option("--prediction-id-field", metavar="NAME", help="The key or column of their ids."),
    click.option("--intersect", is_flag=True, help="Score just the ids that every file has."),
    click.option("--keep-first", is_flag=True, help="Score the first of several predictions for one id."),
    click.option(
        "--clean/--no-clean",
        default=None,
        help="By default special tokens, reasoning, Markdown and blank references are dropped. --no-clean scores the "
        "text as it is, as pycocoevalcap does.",
    ),
)
resampling_options = _together(
    click.option(
        "--confidence",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.95,
        show_default=True,
        help="The level of intervals.",
    ),
    click.option("--resamples", type=click.IntRange(1), default=1000, show_default=True, help="Draws to take."),
    seed_option,
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
scale_option = click.option(
    "--x100", is_flag=True, help="Show scores times 100, as papers do. Files keep the true scale."
)
digits_option = click.option(
    "--digits", type=click.IntRange(0, 17), help="Decimals to show; by default 6, or 2 with --x100."
)
display_options = _together(
    json_option,
    click.option("--latex", is_flag=True, help="Print LaTeX rows instead of a table."),
    scale_option,
    digits_option,
)
keys_option = click.option(
    "--keys",
    metavar="KEYS",
    callback=lambda _, __, text: text and [key.strip() for key in text.split(",")],
    help="The scores to show, with commas between them, such as bleu_4,cider_d.",
)


def resampling(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that ``resampling_options`` stand for."""
    return {name: flags[name] for name in ("confidence", "resamples", "seed")}
