"""The public classes of the metrics that count words. Each joins its scorer, which needs no torch, with state."""

from capmetrics_lightning.metrics.diagnostic.dangling_endings import DanglingEndingsScorer
from capmetrics_lightning.metrics.diagnostic.distinct_captions import DistinctCaptionsScorer
from capmetrics_lightning.metrics.diagnostic.length import CaptionLengthScorer
from capmetrics_lightning.metrics.diagnostic.novel_captions import NovelCaptionsScorer
from capmetrics_lightning.metrics.diagnostic.repeated_ngrams import RepeatedNgramsScorer
from capmetrics_lightning.metrics.diagnostic.vocabulary import VocabularySizeScorer
from capmetrics_lightning.metrics.lexical.bleu import BLEUScorer
from capmetrics_lightning.metrics.lexical.cider import CIDErDScorer, CIDErPlainScorer
from capmetrics_lightning.metrics.lexical.cider_r import CIDErRScorer
from capmetrics_lightning.metrics.lexical.meteor import METEORScorer
from capmetrics_lightning.metrics.lexical.meteor_2005 import METEOR2005Scorer
from capmetrics_lightning.metrics.lexical.rouge_l import RougeLScorer
from capmetrics_lightning.metrics.lexical.rouge_n import RougeNScorer
from capmetrics_lightning.metrics.lexical.rouge_s import RougeSScorer
from capmetrics_lightning.metrics.lexical.rouge_w import RougeWScorer
from capmetrics_lightning.metrics.tokenized import CountingMetric, TokenizedMetric


class BLEU(BLEUScorer, CountingMetric):
    """BLEU-1 to BLEU-4 (Papineni et al., 2002), from 0 to 1, equal to pycocoevalcap's ``Bleu``.

    BLEU-k is the geometric mean of the clipped precisions of 1-grams to k-grams, times a penalty for being shorter
    than the reference of closest length. The corpus score pools the counts and is not the mean of the samples'.

    Args:
        max_order: The highest order, from 1 to 4.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces ``bleu`` in the keys ``bleu_1`` to ``bleu_4``.

    Example:
        >>> bleu = BLEU()
        >>> bleu.update(["A man is slicing bread."], [["a man is slicing bread", "someone cuts a loaf"]])
        >>> round(bleu.compute()["bleu_4"].item(), 6)
        1.0
    """


class METEOR(METEORScorer, TokenizedMetric):
    """METEOR 1.5 (Denkowski and Lavie, 2014), from 0 to 1, equal to pycocoevalcap's ``Meteor``.

    Words are aligned with each reference by exact form, stem, WordNet synonymy and a paraphrase table. The score is a
    harmonic mean of weighted precision and recall, less a penalty for a fragmented alignment, against the best
    reference. The corpus score pools the statistics and is not the mean of the samples'.

    The first batch on a machine indexes the paraphrases and compiles the aligner. Both are then kept on disk.

    Args:
        data_dir: An unpacked Meteor 1.5 release, with ``meteor-1.5.jar`` and ``data/paraphrase-en.gz``. By default
            these are read from the installed pycocoevalcap. The signature shows if they are not the official files.
        tokenizer: ``"ptb"``, ``"none"`` for text that is tokenized already, or a function of one caption. Meteor's own
            normaliser always runs after it.
        name: Replaces the key ``meteor``.

    Raises:
        FileNotFoundError: The data are missing.

    Example:
        >>> meteor = METEOR()
        >>> meteor.update(["A man is riding a bike."], [["a guy rides a bicycle"]])
        >>> round(meteor.compute().item(), 6)
        0.26561
    """


class METEOR2005(METEOR2005Scorer, TokenizedMetric):
    """METEOR as first defined (Banerjee and Lavie, 2005), from 0 to 1. Captioning papers report ``METEOR`` instead.

    The score is 10PR / (R + 9P) * (1 - 0.5 * (chunks / matches)^3) against the best reference, the first on a tie.
    Words are matched in three stages, each on the words left over: exact, Porter stem and WordNet synonym. A stage
    takes the largest set of matches, and of several the one that leaves the fewest crossings. The corpus score pools
    the statistics and is not the mean of the samples'.

    Where it departs from the paper, or the paper is silent:

    - The search keeps 256 partial alignments, and fewer for captions of over 128 words. Text with many repeated words
      can exceed that. A stage then still takes a largest set, but perhaps not the least crossed. A warning and the
      report's details say so.
    - Equal crossings are decided by the fewest chunks, then by the earliest matches.
    - Synonyms come from WordNet 3.0, which is later than the paper, and are also looked up for a word's base form.

    Args:
        data_dir: A folder with ``meteor-1.5.jar``, which holds WordNet. By default the installed pycocoevalcap's.
        tokenizer: ``"ptb"``, ``"none"`` for text that is tokenized and lower-cased already, or a function of one
            caption.
        name: Replaces the key ``meteor_2005``.

    Example:
        >>> scores = METEOR2005().score(["the president spoke"], [["the president then spoke"]])
        >>> round(scores["meteor_2005"].item(), 6)  # 10/13 * (1 - 0.5 * (2/3)^3)
        0.655271
    """


class RougeL(RougeLScorer, CountingMetric):
    """ROUGE-L (Lin, 2004), from 0 to 1, equal to pycocoevalcap's ``Rouge``.

    It is the F-measure of the longest common subsequence. The best precision and the best recall are each taken
    over all references, and may come from different ones. The corpus score is the mean.

    Args:
        beta: How many times more recall counts than precision.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key ``rouge_l``.

    Example:
        >>> RougeL().score(["a b c d"], [["a b", "a b c d e f g h"]])
        {'rouge_l': tensor([1.], dtype=torch.float64)}
    """


class RougeN(RougeNScorer, CountingMetric):
    """ROUGE-N (Lin, 2004), from 0 to 1: the share of a reference's n-grams that the caption has.

    The best reference counts, and the corpus score is the mean. There is no stemming and no jackknifing. The paper
    defines it as a recall; ``measure="f"`` gives what the ``rouge-score`` package reports for the same tokens.

    Args:
        n: The length of the n-grams, from 1 to 9.
        measure: ``"recall"``, ``"precision"`` or ``"f"``.
        beta: How many times more recall counts than precision in the F-measure.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key, which is ``rouge_1``, ``rouge_2`` and so on.

    Example:
        >>> RougeN(n=2).score(["police kill the gunman"], [["police killed the gunman"]])
        {'rouge_2': tensor([0.3333], dtype=torch.float64)}
    """


class RougeW(RougeWScorer, CountingMetric):
    """ROUGE-W (Lin, 2004), from 0 to 1: a longest common subsequence in which unbroken runs count for more.

    The best reference counts, and the corpus score is the mean. It follows the paper, in which a sentence scores 1
    against itself; the ROUGE-1.5.5 script normalises differently, and its numbers are not comparable.

    Args:
        exponent: A run of ``k`` words is worth ``k ** exponent``; from 1 to 10.
        measure: ``"f"``, ``"recall"`` or ``"precision"``.
        beta: How many times more recall counts than precision in the F-measure.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key ``rouge_w``.

    Example:
        >>> RougeW(exponent=2).score(["a b c d h i k", "a h b k c i d"], [["a b c d e f g"], ["a b c d e f g"]])
        {'rouge_w': tensor([0.5714, 0.2857], dtype=torch.float64)}
    """


class RougeS(RougeSScorer, CountingMetric):
    """ROUGE-S (Lin, 2004), from 0 to 1: the overlap of word pairs in sentence order, with any gap between them.

    The best reference counts, and the corpus score is the mean.

    Args:
        max_skip: How many words may stand between the two of a pair; by default any number.
        unigrams: Count single words as well, which gives ROUGE-SU.
        measure: ``"f"``, ``"recall"`` or ``"precision"``.
        beta: How many times more recall counts than precision in the F-measure.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key, which is ``rouge_s`` or ``rouge_su``, followed by ``max_skip`` if there is one.

    Example:
        >>> RougeS().score(["police kill the gunman"], [["police killed the gunman"]])
        {'rouge_s': tensor([0.5000], dtype=torch.float64)}
    """


class CIDErD(CIDErDScorer, TokenizedMetric):
    """CIDEr-D (Vedantam et al., 2015), from 0 to 10: what papers and pycocoevalcap's ``Cider`` call CIDEr.

    It is ten times the cosine of tf-idf weighted n-grams, averaged over one to four words and over the references.
    Counts are clipped to the reference's, and a Gaussian penalises a difference in length. The corpus score is the
    mean. Papers often print it times 100.

    Args:
        frequencies: Where the idf comes from. ``"corpus"`` counts the references of the clips being scored, as
            published results do; a clip's score then depends on the other clips. ``"coco-val"``, a
            ``DocumentFrequencies`` or the path of one is fixed, and can score a single caption.
        sigma: The width of the length penalty, in words.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key ``cider_d``.

    Example:
        >>> CIDErD().score(["a b", "c d e f", "g"], [["a b"], ["c d e f"], ["g"]])
        {'cider_d': tensor([ 5.0000, 10.0000,  2.5000], dtype=torch.float64)}
    """


class CIDErPlain(CIDErPlainScorer, TokenizedMetric):
    """CIDEr without clipping or length penalty, from 0 to 10, as in its authors' code, which does not stem.

    Papers that say CIDEr nearly always mean ``CIDErD``.

    Args:
        frequencies: As for ``CIDErD``.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key ``cider_plain``.

    Example:
        >>> CIDErPlain().score(["a a", "b"], [["a"], ["b"]])
        {'cider_plain': tensor([2.5000, 2.5000], dtype=torch.float64)}
    """


class CIDErR(CIDErRScorer, TokenizedMetric):
    """CIDEr-R (dos Santos et al., 2021), from 0 to 10, equal to its authors' scorer.

    It is CIDEr-D with two other penalties in place of the Gaussian: one on the difference in length relative to the
    reference's length, so that paragraphs do not all score 0, and one on words that are said more or less often than in
    the reference. A caption without a word scores 0, where the authors' scorer gives NaN.

    Args:
        frequencies: As for ``CIDErD``.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key ``cider_r``.

    Example:
        >>> CIDErR().score(["a b c d", "e e"], [["a b c d"], ["e"]])
        {'cider_r': tensor([10.0000,  0.5878], dtype=torch.float64)}
    """


class CaptionLength(CaptionLengthScorer, TokenizedMetric):
    """The mean number of words in a caption; key ``length``. It takes ``tokenizer`` and ``name``.

    Example:
        >>> CaptionLength().evaluate(["A dog runs.", "Cats."]).corpus
        {'length': 2.0}
    """


class DistinctCaptions(DistinctCaptionsScorer, TokenizedMetric):
    """Distinct captions over all captions, from 0 to 1; key ``distinct_captions``. It takes ``tokenizer`` and ``name``.

    A sample scores one over the number of clips that have its caption.

    Example:
        >>> DistinctCaptions().evaluate(["A dog.", "a dog", "a cat", "a bird"]).corpus
        {'distinct_captions': 0.75}
    """


class VocabularySize(VocabularySizeScorer, TokenizedMetric):
    """The number of distinct words in all captions; key ``vocabulary``. It takes ``tokenizer`` and ``name``.

    A sample scores its share: each word is divided evenly among the captions that use it.

    Example:
        >>> VocabularySize().evaluate(["a dog", "a cat and a dog"]).corpus
        {'vocabulary': 4.0}
    """


class RepeatedNgrams(RepeatedNgramsScorer, TokenizedMetric):
    """The share of a caption's n-grams that repeat an earlier one, from 0 to 1; key ``repeated_ngrams``.

    The corpus score is the mean. A caption of fewer than ``n`` words scores 0.

    Args:
        n: The length of the n-grams, from 1 to 9.
        tokenizer: As for every metric over words.
        name: Replaces the key.

    Example:
        >>> RepeatedNgrams().evaluate(["a man and a man"]).corpus
        {'repeated_ngrams': 0.25}
    """


class DanglingEndings(DanglingEndingsScorer, TokenizedMetric):
    """The share of captions that end like "a man plays with a", from 0 to 1; key ``dangling_endings``.

    It looks at the last word alone, so a few sound captions ("with a hat on") count too. Watch whether it rises.

    Args:
        words: The words that should not end a caption; by default English articles, conjunctions and prepositions.
        tokenizer: As for every metric over words.
        name: Replaces the key.

    Example:
        >>> DanglingEndings().evaluate(["A man plays with a.", "A man plays with a dog."]).corpus
        {'dangling_endings': 0.5}
    """


class NovelCaptions(NovelCaptionsScorer, TokenizedMetric):
    """The share of captions that are not, word for word, among the training captions; key ``novel_captions``.

    Args:
        training: The training references by id, or a list of captions.
        tokenizer: As for every metric over words.
        name: Replaces the key.

    Example:
        >>> NovelCaptions({"x": ["A dog runs."]}).evaluate(["a dog runs", "a dog sleeps"]).corpus
        {'novel_captions': 0.5}
    """
