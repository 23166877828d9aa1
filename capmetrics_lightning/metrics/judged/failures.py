"""Samples on which the judge gave no verdict. They are skipped records whose explanation is the cause."""

from collections import Counter
from dataclasses import dataclass

from capmetrics_lightning.scoring.records import Mark, Records
from capmetrics_lightning.support.ids import some


@dataclass(frozen=True)
class Failures:
    """The cause by id, and how many samples were to be judged in all."""

    causes: dict[str, str]
    samples: int

    @classmethod
    def among(cls, records: Records) -> "Failures":
        """Count each sample once, and as failed only if none of its copies has a verdict."""
        judged, failed = set(), {}
        for position, marks in enumerate(records.marks):
            sample = str(position) if marks & Mark.NO_ID else records.ids[position], records.captions[position]
            if not marks & Mark.SKIPPED:
                judged.add(sample)
            elif records.details[position]:
                failed[sample] = records.details[position]
        causes = {sample[0]: cause for sample, cause in failed.items() if sample not in judged}
        return cls(causes, len(judged) + len(causes))

    def exceed(self, share: float) -> bool:
        """Return whether more than this share has failed, or all."""
        return bool(self.causes) and (len(self.causes) / self.samples > share or len(self.causes) == self.samples)

    def __str__(self) -> str:
        ((cause, count),) = Counter(self.causes.values()).most_common(1)
        whose = "" if count == len(self.causes) else f" for {count} of them"
        return (
            f"The judge failed on {len(self.causes)} of {self.samples} samples ({some(sorted(self.causes))}). "
            f"The cause{whose}: {cause}."
        )


def verdicts_last(records: Records) -> Records:
    """Order the samples so that, of the copies that several ranks have judged, one with a verdict is kept."""
    if records.marked(Mark.NO_ID) or not records.marked(Mark.SKIPPED):
        return records
    return records.select(sorted(range(len(records)), key=lambda position: not records.marks[position] & Mark.SKIPPED))
