"""An evaluation script as papers' repositories have them. The test replaces its import lines."""

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.eval import COCOEvalCap
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from pycocotools.coco import COCO


def main(annotations, results):
    coco = COCO(annotations)
    coco_result = coco.loadRes(results)
    evaluation = COCOEvalCap(coco, coco_result)
    evaluation.params["image_id"] = coco_result.getImgIds()
    evaluation.evaluate()
    found = {"eval": evaluation.eval, "evalImgs": evaluation.evalImgs, "imgToEval": evaluation.imgToEval}

    tokenizer = PTBTokenizer()
    res = tokenizer.tokenize(coco_result.imgToAnns)
    gts = tokenizer.tokenize({image: coco.imgToAnns[image] for image in reversed(res)})
    found["tokenized"] = [gts, res]
    for scorer in (Bleu(3), Meteor(), Rouge(), Cider(sigma=3.0)):
        found[scorer.method()] = scorer.compute_score(gts, res)
    found["one"] = Rouge().calc_score(["a dog runs"], ["a dog is running", "dogs"])
    return found
