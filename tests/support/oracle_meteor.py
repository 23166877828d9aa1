"""The Meteor 1.5 jar, run through pycocoevalcap."""

from pycocoevalcap.meteor.meteor import Meteor


def jar_statistics(jar: Meteor, candidates, references):
    """The 23 statistics of each tokenized candidate."""
    lines = (jar._stat(candidate, group) for candidate, group in zip(candidates, references, strict=True))
    return [[int(float(field)) for field in line.split()] for line in lines]


def jar_scores(jar: Meteor, statistics):
    """The corpus score and each sample's, from what ``jar_statistics`` gave."""
    request = " ||| ".join(["EVAL", *(" ".join(map(str, row)) for row in statistics)])
    jar.meteor_p.stdin.write(f"{request}\n".encode())
    jar.meteor_p.stdin.flush()
    *samples, corpus = (float(jar.meteor_p.stdout.readline()) for _ in range(len(statistics) + 1))
    return corpus, samples
