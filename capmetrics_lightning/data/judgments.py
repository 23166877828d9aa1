"""What people thought of some captions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.judgment_layouts import judgment_records
from capmetrics_lightning.data.formats.judgment_records import Preference, RatedCaption, read_judgments
from capmetrics_lightning.data.formats.loading import naming_file
from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.support.pickling import as_data
from capmetrics_lightning.support.storage import PathLike

ReferencesChoice = Mapping[Any, Sequence[str]] | PathLike | None


class HumanJudgments:
    """Ratings of captions, or choices between two, to measure metrics against.

    Args:
        records: Each has an ``id``, a ``caption`` and a ``rating`` (higher is better), and may have a ``rater`` and a
            ``system``. Or it has an ``id``, a ``better`` and a ``worse`` caption, and may have a ``category``.
        references: The references of each id, or their file. They replace the records' own ``references``.

    Attributes:
        rated: Each rated caption, with its clip, references and ratings.
        preferences: Each pair of a better and a worse caption.
        raters: How the data set is published to treat its raters, which is the default of ``human_agreement``.

    Example:
        >>> HumanJudgments([{"id": 7, "caption": "a dog", "rating": [4, 5]}], {7: ["a dog runs"]})
        HumanJudgments(captions=1, ratings=2, pairs=0)
    """

    def __init__(self, records: Iterable[Mapping[str, Any]], references: ReferencesChoice = None) -> None:
        if isinstance(records, str | Mapping) or not isinstance(records, Iterable) or hasattr(records, "columns"):
            raise TypeError(
                f"HumanJudgments takes a list of dicts, not {type(records).__name__}. Read a file with "
                "HumanJudgments.load(path), and convert a DataFrame with to_dict('records')."
            )
        by_id = None if references is None else as_references(references)
        placed = ((f"record {number}", record) for number, record in enumerate(records))
        self.rated, self.preferences = read_judgments(placed, by_id, Wanted("predictions"), None, "The records")
        self.raters = "pooled"

    @classmethod
    def load(
        cls,
        path: PathLike,
        references: ReferencesChoice = None,
        *,
        id_field: str | None = None,
        caption_field: str | None = None,
        rating_field: str | None = None,
        encoding: str | None = None,
    ) -> "HumanJudgments":
        """Read a public set, such as VATEX-EVAL or ActivityNet-Fact, or records as JSON, JSON Lines, CSV or TSV.

        Args:
            path: The file, which may be zipped or gzipped. Its format is told from the content.
            references: The references of each id, or their file. They replace those in ``path``.
            id_field: The key or column of the ids, where it cannot be guessed.
            caption_field: Likewise for the captions.
            rating_field: Likewise for the ratings.
            encoding: That of ``path``, if it is text and not UTF-8.
        """
        by_id = None if references is None else as_references(references)
        wanted = Wanted("predictions", id_field, caption_field)
        judgments = cls.__new__(cls)
        with naming_file(path):
            records, judgments.raters = judgment_records(read_text(path, encoding), wanted, str(path))
            judgments.rated, judgments.preferences = read_judgments(records, by_id, wanted, rating_field, str(path))
        return judgments

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        saved = as_data("HumanJudgments", rated=self.rated, preferences=self.preferences, raters=self.raters)
        return saved if type(self) is HumanJudgments else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        ratings = sum(len(entry.ratings) for entry in self.rated)
        return f"HumanJudgments(captions={len(self.rated)}, ratings={ratings}, pairs={len(self.preferences)})"


def judgments_of(rated: list[RatedCaption], preferences: list[Preference], raters: str) -> HumanJudgments:
    judgments = HumanJudgments.__new__(HumanJudgments)
    judgments.rated, judgments.preferences, judgments.raters = rated, preferences, raters
    return judgments
