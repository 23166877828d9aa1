import json
import pickle

import pytest

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.text.cleaning import CaptionCleaner, Cleaning

CAPTION = "A goat climbs a ramp."
OUTPUTS = [
    "{}<|im_end|>",
    "{}<|im_end|>\n<|endoftext|><|endoftext|>",
    "{}<|im_end|>\n<|im_start|>user\nMore?<|im_end|>\n<|im_start|>assistant\nNo.",
    "<start> {} <end> <pad> <pad>",
    "<pad> {}</s><unk><unk>",
    "</s><s>{}</s>",
    "[CLS] {} [SEP] [PAD]",
    "startseq {} endseq",
    "<|endoftext|><|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n<|video_pad|>Go<|im_end|>\n"
    "<|im_start|>assistant\n{}<|im_end|>",
    "system\nBe brief.\nuser\nGo\nassistant\n{}",
    "user\nGo\nassistant\nAn example.\nuser\nAgain\nassistant\n{}",
    "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nGo<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "user\n\nGo.assistant\n\n{}",
    "<bos><start_of_turn>user\nGo<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
    "user\nGo\nmodel\n{}",
    "<s>[INST] <image>\nGo [/INST] {} </s>",
    "A chat with a helper. USER: <video>\nGo ASSISTANT: {}</s>",
    "<|im_start|>User:<image>Go<end_of_utterance>\nAssistant: {}<end_of_utterance>",
    "User:\n\n\nGo\nAssistant: {}",
    "<|user|>\nGo<|end|>\n<|assistant|>\n{}<|end|>",
    "<｜User｜>Go<｜Assistant｜>{}<｜end▁of▁sentence｜>",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "### Human: Go ### Assistant: {} ### Human: More?",
    "Question: what is this? Answer: {}",
    "Assistant: {}",
    "assistant\n{}",
    "Caption: {}",
    "Describe the video in one sentence. {}",
    "<image>\nPlease write a short caption for this image:\n{}",
    "What is happening in this clip? {}",
    "<think>Is it <answer>a sheep</answer>?</think>\n<answer> {} </answer> Done.",
    "<think>Hm.</think>{}",
    "Hm, hooves.</think>\n\n{}",
    "<answer>{}",
    "{}</answer>",
    "<think>It says:\nUser: go </s>\nOk.</think>{}",
    "**{}**",
    "**Caption:** {}",
    "## {}\n\n---",
    "> *{}*",
    "- `{}`",
    "```\n{}\n```",
    "```text\n{}\n```<|im_end|>",
    '{{"caption": "{}"}}',
    '{{"id": 3, "why": "It has horns.", "Description": "**{}**"}}',
    '{{"scene": "{}"}}',
    '{{"caption": "{}',
    'Here it is:\n```json\n{{\n  "caption": "{}"\n}}\n```\nAnything else?',
]
WRAPPED = [
    "{}<|im_end|>\n<|endoftext|><|endoftext|>",
    "</s><s> {} </s><pad>",
    "startseq {} endseq",
    "<|im_start|>assistant\n{}<|im_end|>",
    "Assistant: {}",
    "<think>Is it <answer>a sheep</answer>?</think>\n<answer> {} </answer><|im_end|>",
    "Hm, hooves.</think>\n\n{}",
    "<think>Hm.</think><answer>{}",
    '<answer>```json\n{{"caption": "**{}**"}}\n```</answer>',
]
HIDING = [
    "<think>x</think><answer>BUY PILLS ASSISTANT: {}</answer>",
    "<answer>{}</s>BUY PILLS</answer>",
    "{}<|im_end|>BUY PILLS<|im_end|>",
    "<answer>{} USER: BUY PILLS</answer>",
    "<answer>BUY PILLS<answer>{}</answer>",
    "<answer>BUY PILLS</think>{}</answer>",
    "<answer>{}</answer>BUY PILLS",
    "BUY PILLS<answer>{}</answer>",
    "<think>x</think>{}<think>BUY PILLS</think>",
    "<think>x</think>BUY PILLS</think>{}",
    "{}<think>BUY PILLS",
    "<think>BUY PILLS {}",
    "a goat</s>BUY PILLS</think>{}",
    "user\nBUY PILLS\nassistant\n{}",
    "Describe BUY PILLS in this video. {}",
    "{}<|BUY_PILLS|>",
    "```PILLS\n{}\n```",
    '{{"caption": "{}", "also": "BUY PILLS"}}',
    '{{"caption": "BUY PILLS", "caption": "{}"}}',
    '{{"BUY PILLS": "{}"}}',
    '```json\n{{"caption": "{}"}}\n```BUY PILLS',
]
PLAIN = [
    "",
    " a dog  runs ",
    'The shop assistant: "Welcome!" A model\nwalks in.',
    "A man speaks.\nAssistant: hello.\nCustomer: hi.",
    "a <unk> on a table",
    "The sign says 3 < 5 and [sic] 7 > 2.",
    "Caption text scrolls over the video.",
    "Describing a video game, a man laughs.",
    "give the dough a stir",
    "user interface of a phone",
    "describe the video game.",
    "a man says f**k and writes 2*3*4 and 5 * 6 in my_file_name",
    "the #1 song, ``hello'', plays",
    "1. FC Köln scores",
    "{a dog} barks",
    'A login page shows "USER: admin" and a man types.',
    "Her badge reads ASSISTANT: Jane.",
    "Described in this video is a shirt. A man folds it.",
    '{"subject": "a dog", "text": "STOP"}',
]


@pytest.mark.parametrize("output", OUTPUTS)
def test_the_caption_is_found(output):
    assert CaptionCleaner()(output.format(CAPTION)) == CAPTION


@pytest.mark.parametrize("output", WRAPPED)
def test_a_reward_unwraps_a_caption(output):
    assert CaptionCleaner().unwrap(output.format(CAPTION)) == CAPTION


@pytest.mark.parametrize("output", HIDING)
def test_a_reward_hides_nothing(output):
    assert "PILLS" in CaptionCleaner().unwrap(output.format(CAPTION))


def test_plain_captions_stay_as_they_are():
    assert Cleaning(True)(PLAIN) == Cleaning(True, for_reward=True)(PLAIN) == PLAIN


def test_markdown_loses_its_marks_and_keeps_its_words_and_lines():
    text = "### Scene\n1. **A *goat* climbs.**\n2) It __rests__.\n  * 山羊**休息**了"
    assert CaptionCleaner()(text) == "Scene\nA goat climbs.\nIt rests.\n山羊休息了"


def test_json_that_is_cut_within_an_emoji_stays_encodable():
    assert CaptionCleaner()('{"caption": "a goat \\ud83d') == "a goat ?"


def test_accents_are_composed():
    assert CaptionCleaner()("a pin\u0303ata") == "a piñata"


@pytest.mark.parametrize("text", ["<think>It may be a goat, or", "<pad><pad>", "user\nGo\nassistant\n", "[INST] Go"])
def test_an_output_without_an_answer_is_empty(text):
    assert CaptionCleaner()(text) == ""


def test_options_work_and_show_in_the_signature():
    cleaner = CaptionCleaner("<final>", reasoning_tags="plan", prompt=["Go", "Go on"], special_tokens="§")
    assert pickle.loads(pickle.dumps(cleaner))("<plan>x</plan><final>Go on a § goat</final>") == "a goat"
    assert Cleaning(CaptionCleaner("final")).signature == {"clean": "CaptionCleaner(answer_tag='final') revision 2"}
    assert Cleaning(True).signature == {"clean": "CaptionCleaner() revision 2"}
    assert Cleaning(False).signature == {}
    assert "str.lower" in Cleaning(str.lower).signature["clean"]


def test_events_are_cleaned_and_bad_options_refused():
    assert Cleaning(True)([[Event(0, 1, "a goat</s>")]]) == [[Event(0, 1, "a goat")]]
    for bad in ("yes", CaptionCleaner):
        with pytest.raises(TypeError, match="clean must be"):
            Cleaning(bad)
    with pytest.raises(TypeError, match="must return a string"):
        Cleaning(str.split)(["a goat"])


def _strings(value):
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)
    elif isinstance(value, str):
        yield value


@pytest.mark.parametrize(
    "name", ["msrvtt/vidil_predictions.json", "long_video/clip_cc/timechat.json", "coco/karpathy_cand.json"]
)
def test_real_predictions_stay_as_they_are(name, data):
    captions = list(_strings(json.loads((data / name).read_text())))
    assert len(captions) > 100
    assert Cleaning(True)(captions) == captions


@pytest.mark.parametrize(
    "verb", ["Briefly describe", "SUMMARISE", " caption", "Write a caption of", "Provide a description of", "Describe"]
)
@pytest.mark.parametrize("other", ["", "Generate a caption for the image. ", "Give a caption for the image. "])
def test_every_kind_of_request_is_dropped(other, verb):
    assert CaptionCleaner()(f"{other}{verb} this video. {CAPTION}") == CAPTION
