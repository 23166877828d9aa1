import pytest

from capmetrics_lightning import CHAIR, Finding, blind_baselines, evaluate, write_html_report
from tests.analysis.numbers import Mean, MeanOfPositives, Whole, report_of
from tests.metrics.dense.videos import NAMES, PREDICTIONS, REFERENCES, TRUTH
from tests.support.clips import write_clip

pytestmark = pytest.mark.filterwarnings("ignore:Bootstrap intervals of fewer")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_clips_are_sorted_searched_and_paged(show):
    page = show(report_of([*range(59), 100]), references={clip: [f"Reference {clip}x"] for clip in range(60)})
    assert texts(page, "#clips .id") == list(map(str, range(25)))
    page.click("#next")
    page.click("#next")
    assert (page.inner_text("#position"), page.is_disabled("#next")) == ("51–60 of 60", True)
    page.click("#clips th >> text=mean")
    assert texts(page, "#clips td.number")[:2] == ["100.000", "58.000"]
    page.fill("#search", "REFERENCE 42X")
    assert texts(page, "#clips .id") == ["42"]
    page.click("#clips summary")
    assert page.inner_text("#clips li") == "Reference 42x"
    page.fill("#search", "nothing")
    assert page.inner_text("#position") == "No clip matches."


def test_a_pair_shows_its_difference_and_sorts_the_clips_by_it(show):
    page = show(report_of([1] * 60), report_of([0, 4, 3] + [2] * 57), names=["old", "new"])
    assert texts(page, "#answer p")[0] == "new is best by mean, with 2.0167 against 1.0000 for old (p = 0.001)."
    assert texts(page, "#scores td p")[:3] == ["1.0000", "1.0000 to 1.0000", "2.0167"]
    assert (texts(page, "#scores .difference"), texts(page, "#scores .better")) == (["+1.0167, p 0.0010"], ["+1.0167"])
    page.click("#clips th >> text=Difference")
    assert texts(page, "#clips .id")[:2] == ["1", "2"]
    page.click("#clips th >> text=Difference")
    assert (texts(page, "#clips .id")[0], texts(page, "#clips .worse")) == ("0", ["−1.000"])


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        ([[1] * 60, [3] * 60, [2] * 60], "B is best by mean, with 3.0000 against 2.0000 for C (p = 0.002)."),
        ([[1] * 60, [7] + [1] * 59, [0] * 60], "but chance could explain its lead over A (p = 1)."),
        ([[1] * 60, [0] * 60, [1] * 60], "A and C tie in mean, at 1.0000."),
    ],
)
def test_the_page_opens_with_the_best_of_any_number_of_systems(show, rows, answer):
    assert answer in show(*map(report_of, rows)).inner_text("#answer")


def test_the_answer_names_the_scores_in_which_another_system_leads(show):
    class Errors(Mean):
        registry_name, higher_is_better = "errors", False

    page = show({name: report_of([value] * 60, Mean, Errors) for name, value in (("low", 1), ("high", 2))})
    assert texts(page, "#answer p")[0].endswith("low leads in errors.")
    assert texts(page, "#systems .run") == ["high", "low"]


@pytest.mark.parametrize(("caption", "answer"), [("a dog runs to tree{}", "beats a"), ("a dog", "does not beat a")])
def test_the_answer_says_whether_a_blind_caption_does_as_well(show, caption, answer):
    references = {str(clip): [f"a dog runs to tree{clip}"] for clip in range(60)}
    arguments = {clip: caption.format(clip) for clip in references}, references, ["rouge_l"]
    page = show(evaluate(*arguments), floor=blind_baselines(*arguments))
    assert page.inner_text("#answer").startswith(f"The system {answer} blind caption")


@pytest.mark.parametrize(
    ("other", "answer"),
    [
        ({"0": "a dog runs to tree0"}, "ahead of a blind caption, but chance could explain it"),
        ({"references": "a cat"}, "The floor says nothing of The system"),
    ],
)
def test_a_small_lead_or_a_floor_of_other_references_beats_nothing(show, other, answer):
    references = {str(clip): [f"a dog runs to tree{clip}"] for clip in range(8)}
    captions = {
        clip: other.get(clip, f"a dog runs to tree{clip}" if clip == "1" else "a dog runs to tree7")
        for clip in references
    }
    blind = {clip: [other["references"]] for clip in references} if "references" in other else references
    page = show(evaluate(captions, references, ["rouge_l"]), floor=blind_baselines(captions, blind, ["rouge_l"]))
    assert answer in page.inner_text("#answer")


@pytest.mark.filterwarnings("ignore::capmetrics_lightning.ComparisonWarning")
def test_no_system_is_best_by_other_references_or_against_one_without_the_score(show):
    runs = [evaluate(["a dog"] * 60, [[reference]] * 60, ["rouge_l"]) for reference in ("a dog", "a cat")]
    assert "cannot say which system is best" in show(*runs).inner_text("#answer")
    runs = [report_of([1] * 60, Mean, MeanOfPositives), report_of([2] * 60, Mean, MeanOfPositives), report_of([3] * 60)]
    assert "That leaves out C" in show(*runs, headline="positives").inner_text("#answer")


@pytest.mark.filterwarnings("ignore::capmetrics_lightning.CaptionWarning")
def test_counts_and_filters_are_of_the_shared_clips(show):
    page = show(
        *(evaluate(["a cat"] * size, [["a dog"]] * size, [CHAIR(["cat", "dog"])]) for size in (3, 2)), intersect=True
    )
    page.click("#systems .word >> nth=0")
    assert (page.inner_text("#systems").count("2 clips"), page.inner_text("#position")) == (2, "1–2 of 2")


def test_a_click_on_a_kind_or_a_word_shows_its_clips(show):
    def run(*captions):
        return evaluate([*captions, *["a dog"] * 57], [["a dog"]] * 60, [CHAIR(["cat", "dog", "fox", "owl"])])

    page = show({"old": run("a dog", "a fox", "a dog"), "new": run("a cat and a dog", "a dog", "a cat, an owl")})
    page.click("#systems tr:has-text('new') button:has-text('unsupported object')")
    assert texts(page, "#clips .id") == ["2", "0"]
    assert texts(page, "#clips .error mark") == [f"unsupported object: {word}" for word in ("cat", "owl", "cat")]
    page.click("#systems button:has-text('owl')")
    assert (texts(page, "#clips .id"), page.input_value("#word")) == (["2"], "owl")
    assert not page.is_visible("#clips .caption >> nth=1")
    page.click("#clips summary")
    assert page.inner_text("#clips .caption >> nth=1") == "a cat, an owl"
    page.click("#clear")
    page.select_option("#verdict", "missed")
    assert texts(page, "#clips .id") == ["1", "2"]
    page.select_option("#run", label="old")
    assert texts(page, "#clips .id") == ["1"]
    page.click("#profiles tbody >> nth=0 >> text=object")
    assert texts(page, "#clips .id") == ["2", "0", "1"]


def test_many_systems_with_long_captions_fit_the_window(show):
    captions = [f"A dog runs to tree{clip}. " * 60 for clip in range(60)]
    report = evaluate(captions, [["a dog and a cat"]] * 60, [CHAIR(["cat", "dog"])])
    page = show({f"system_number_{number}": report for number in range(4)})
    page.set_viewport_size({"width": 1400, "height": 900})
    width, height = page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]")
    assert (width, height < 6000) == (1400, True)
    assert page.evaluate("[...document.querySelectorAll('.panel')].every(one => one.scrollWidth <= one.clientWidth)")


def test_the_direction_of_a_metric_decides_what_a_win_is(show):
    class Errors(Mean):
        registry_name, higher_is_better = "errors", False

    class Length(Mean):
        registry_name, higher_is_better = "length", None

    page = show(*(report_of(rows, Errors, Length) for rows in ([1] * 60, [0] + [2] * 59)))
    assert (texts(page, "#clips .better"), texts(page, "#scores :is(.better, .worse)")) == (["−1.000"], ["+0.9667"])
    assert page.inner_text("#answer").startswith("A is best by errors")
    page.select_option("#metric", "length")
    assert not texts(page, "#clips :is(.better, .worse)")


def test_gaps_and_differences_between_runs_are_stated(show):
    a, b = report_of([-1, 2, 3], Mean, MeanOfPositives, Whole), report_of([1, 2], Mean, Whole)
    with pytest.warns(UserWarning, match="differ"):
        page = show(a, b, intersect=True, headline="positives", references={0: ["x"]})
    for note in ("different clips", "only the first has positives", "too narrow", "lack 2 clips"):
        assert note in page.inner_text("#notes")
    assert "whole is left out" in page.inner_text("#method")
    assert "(not in this run)" in page.inner_text("#clips")
    assert texts(page, "#clips td.number")[:6] == ["–", "–", "–", "2.000", "–", "–"]


def test_all_text_stays_text(show):
    markup = "</script><!--<img src=x onerror=console.log(1)>{{ 7 * 7 }} &amp; \u2028 一只狗"
    references = {markup: [markup], "__proto__": ["lone \ud800"]}
    report = evaluate({markup: markup, "__proto__": ""}, references, ["rouge_l"])
    report.details[markup] = {"rouge_l": markup}
    report.signature["metrics"]["rouge_l"]["tokenizer"] = markup
    report.findings.append(Finding("missed", "object", markup, markup, (markup,), id=markup, metric="rouge_l"))
    report.finding_kinds["rouge_l"] = {"missed": ["object"]}
    page = show(report, report, references=references, names=[markup, "\ud800"], title=markup)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    for selector in ("h1", "#clips .id", "#clips td > .caption", "#clips li", "#clips th button"):
        assert markup in texts(page, selector)
    assert f"rouge_l: {markup}" in texts(page, "#clips details p")
    assert "(empty caption)" in page.inner_text("#clips")
    page.click("#systems .chip >> nth=0")
    assert (markup in page.text_content("#clips .error"), page.locator("img").count()) == (True, 0)


def test_the_policy_stops_scripts_that_are_not_the_pages_own(show):
    page = show(report_of([1, 2]))
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None
    show.complaints.clear()


def test_previews_are_bounded_go_to_the_extremes_and_survive_a_bad_file(show, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", frames=8)
    (tmp_path / "bad.mp4").write_bytes(b"not a video")
    videos = {**dict.fromkeys(range(8), clip), 8: tmp_path / "bad.mp4"}
    with pytest.warns(UserWarning, match="1 videos could not be read.*'8'"):
        page = show(report_of(range(10)), videos=videos, previews=3)
    images = page.locator("#clips img").evaluate_all("images => images.map(image => [image.alt, image.naturalWidth])")
    assert images == [["Preview of 0", 96], ["Preview of 1", 96]]


def test_forty_thousand_clips_draw_one_page_of_rows(show):
    page = show(report_of(range(40_000)), resamples=40)
    page.click("#clips th >> text=mean")
    assert (texts(page, "#clips .id")[0], page.inner_text("#position")) == ("39999", "1–25 of 40,000")
    assert page.locator("*").count() < 1000


@pytest.mark.parametrize("options", [{"headline": "cider"}, {"names": "AB"}, {"previews": -1}, {"videos": ["a.mp4"]}])
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        write_html_report(tmp_path / "report.html", report_of([1]), **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*have no prediction")
def test_timed_events_stand_one_a_line(show):
    runs = [evaluate(predictions, REFERENCES, NAMES) for predictions in (PREDICTIONS, TRUTH)]
    page = show(runs[0], references=REFERENCES)
    assert sorted(texts(page, "#clips .id")) == list("abcd")
    page.fill("#search", "dog")
    page.click("#clips summary")
    lines = "[0.00 to 10.00] a dog runs home\n[10.00 to 20.00] the dog sleeps there"
    assert page.inner_text("#clips .caption") == page.inner_text("#clips li") == lines
    page = show(*runs, references=REFERENCES)
    page.click("#clips th >> text=Difference")
    assert texts(page, "#clips .id")[:2] == ["c", "b"]


@pytest.mark.filterwarnings("ignore::capmetrics_lightning.ComparisonWarning")
def test_a_metric_that_cannot_rank_is_named_and_gives_up_the_headline(show):
    references = {f"v{number}": [f"a dog runs to tree{number}"] for number in range(8)}
    predictions = {clip: texts[0] + " and on" * (30 + len(clip) + int(clip[1:])) for clip, texts in references.items()}
    report = evaluate(predictions, references, ["cider_d", "rouge_l"])
    page = show(report, references=references)
    assert "cider_d cannot rank these captions: 8 of 8" in page.inner_text("#notes")
    assert "76 words on average" in page.inner_text("#notes")
    assert texts(page, "#systems thead th")[1] == "rouge_l"
    assert texts(page, ".axis span")[2:4] == ["0.00", "1.00"]
    page = show(report, report, headline="cider_d")
    assert "meteor" in page.inner_text("#notes")
    assert page.inner_text("#answer").startswith("cider_d cannot say which system is best")
