"""The Meteor 1.5 jar, run through pycocoevalcap."""

from pycocoevalcap.meteor.meteor import Meteor


def jar_statistics(jar: Meteor, candidates, references):
    """The 23 statistics of each tokenized candidate."""
    lines = (jar._stat(candidate, group) for candidate, group in zip(candidates, references, strict=True))
    return [[int(float(field)) for field in line.split()] for line in lines]
