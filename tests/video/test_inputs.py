"""Every form of ``videos=``."""

import io
import os
import shutil

import numpy as np
import pytest
import torch
from lightning.fabric.utilities import move_data_to_device
from PIL import Image
from torch.utils.data import default_collate

from capmetrics_lightning import VideoError, VideoSegment, read_frames
from capmetrics_lightning.video.clips import Embeddings
from capmetrics_lightning.video.inputs import check_video, check_videos
from capmetrics_lightning.video.preview import preview_gif
from capmetrics_lightning.video.sampling import Sampling
from tests.support.clips import frame_numbers, numbered_frame, numbered_frames, write_clip

LAST = numbered_frames(12)
FIRST = torch.from_numpy(LAST).permute(0, 3, 1, 2).contiguous()
THREE = Sampling(num_frames=3)


def pixels(video, sampling=THREE):
    return torch.cat(list(check_video(video).chunks(sampling)))


def numbers(videos, ids=None, count=None):
    return [frame_numbers(pixels(video)) for video in check_videos(videos, ids, count or len(ids or videos))]


def write_frames(folder, count=12):
    folder.mkdir()
    for number in range(count):
        Image.fromarray(numbered_frame(number)).save(folder / f"frame{number}.png")
    return folder


def test_one_batch_may_mix_every_form(tmp_path, clip):
    folder = write_frames(tmp_path / "frames")
    read_only = LAST.copy()
    read_only.flags.writeable = False
    forms = [
        (clip, [0, 14, 29]),
        (VideoSegment(clip, 1, 2), [10, 14, 19]),
        ((str(clip), 1, 2.0), [10, 14, 19]),
        (folder, [0, 5, 11]),
        (folder / "frame7.png", [7]),
        (Image.fromarray(LAST[7]), [7]),
        ([Image.fromarray(frame) for frame in LAST], [0, 5, 11]),
        (FIRST, [0, 5, 11]),
        (read_only, [0, 5, 11]),
        (LAST[::-1], [11, 6, 0]),
        (FIRST[4], [4]),
        (LAST[4], [4]),
    ]
    assert numbers([video for video, _ in forms]) == [expected for _, expected in forms]


def test_one_tensor_for_the_batch():
    assert numbers(FIRST.reshape(2, 6, 3, 64, 96)) == [[0, 2, 5], [6, 8, 11]]
    assert numbers(LAST[:2]) == [[0], [1]]
    for shape, each in [((2, 5), (1, 5)), ((2, 4, 5), (4, 5))]:
        videos = check_videos(torch.ones(shape, requires_grad=True), None, 2)
        assert [(type(v), v.values.shape, v.values.requires_grad) for v in videos] == [(Embeddings, each, False)] * 2
    with pytest.raises(ValueError, match="wrap a single video in a list"):
        check_videos(FIRST, None, 1)


def test_segments_survive_collation_and_lightning(clip):
    batch = default_collate([VideoSegment(str(clip), 0.0, 0.3), VideoSegment(str(clip), 1.0, 2.0)])
    assert numbers(move_data_to_device(batch, "cpu"), count=2) == [[0, 1, 2], [10, 14, 19]]
    with pytest.raises(TypeError, match="rounded"):
        check_videos(batch._replace(start=batch.start.bfloat16()), None, 2)


@pytest.mark.parametrize(
    ("video", "remedy"),
    [
        (FIRST / 255, "as uint8"),
        (FIRST[0].float(), "as uint8"),
        (FIRST[0, 0].float(), "as uint8"),
        (FIRST.long(), "as uint8"),
        (LAST.astype(np.uint16), "as uint8"),
        (FIRST.transpose(0, 1), r"transpose\(0, 1\)"),
        (FIRST[0, 0], r"\[T, 3, H, W\]"),
        (FIRST[None], "one such entry a sample"),
        (FIRST[..., :3], "first or last"),
        (FIRST[:0], "at least one frame"),
        (torch.tensor([1.0, float("nan")]), "NaN"),
        (torch.tensor([[1.0, 2.0], [0.0, 0.0]]), "padding"),
        (list(FIRST), "Stack"),
        (Image.new("F", (8, 8)), "8 bits"),
        (VideoSegment("a.mp4", 2, 1), "start <= end"),
        (VideoSegment("a.mp4", "0:01", "0:02"), "seconds"),
    ],
)
def test_doubtful_input_is_refused_by_sample(video, remedy):
    with pytest.raises((TypeError, ValueError), match=rf"(?s)sample 1 \(id 'b'\).*{remedy}"):
        check_videos([FIRST, video], ["a", "b"], 2)


def test_mistakes_about_the_whole_batch(tmp_path, clip):
    for videos, ids, message in [
        (None, None, "needs videos"),
        ([clip], ["a", "b"], r"sample 1 \(id 'b'\) has none"),
        (clip, ["a", "b"], "not a folder"),
        (tmp_path / "mistyped", ["a", "b"], "not a folder"),
        (tmp_path, None, "Pass ids="),
        ({"a": clip}, None, "Pass ids="),
        (VideoSegment(clip, 0, 1), None, "wrap it in a list"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            check_videos(videos, ids, 2)


def test_frames_without_times_refuse_a_rate_or_segment(tmp_path):
    folder = write_frames(tmp_path / "frames")
    for video, options in [(folder, {"fps": 1}), (FIRST, {"fps": 1}), (folder, {"end": 1})]:
        with pytest.raises(ValueError, match="no times"):
            read_frames(video, **options)


def test_a_folder_of_frames_is_in_natural_order_without_strays(tmp_path):
    folder = write_frames(tmp_path / "frames")
    (folder / "._frame0.png").write_bytes(b"macOS metadata")
    (folder / "notes.txt").touch()
    assert torch.equal(read_frames(folder, None), FIRST)
    Image.new("RGB", (8, 8)).save(folder / "frame12.PNG")
    assert [chunk.shape[::3] for chunk in check_video(folder).chunks(Sampling())] == [(12, 96), (1, 8)]
    with pytest.raises(VideoError, match="differ in size"):
        read_frames(folder, None)


def test_image_modes(tmp_path):
    palette = Image.new("P", (5, 4), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    for image, colour in [
        (Image.new("L", (5, 4), 77), [77, 77, 77]),
        (Image.new("I;16", (5, 4), 77 * 257), [77, 77, 77]),
        (palette, [10, 20, 30]),
        (Image.new("RGBA", (5, 4), (10, 20, 30, 128)), [10, 20, 30]),
    ]:
        image.save(tmp_path / "image.png")
        for video in (image, tmp_path / "image.png"):
            assert pixels(video).permute(0, 2, 3, 1).tolist() == [[[colour] * 5] * 4]


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer turns it clockwise
    Image.fromarray(np.rot90(LAST[5])).save(tmp_path / "photo.jpg", exif=exif)
    with Image.open(tmp_path / "photo.jpg") as image:
        assert numbers([tmp_path / "photo.jpg", image]) == [[5], [5]]


def test_truncated_and_animated_images(tmp_path):
    first, *rest = map(Image.fromarray, LAST)
    first.save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-100])
    with pytest.raises(VideoError, match="damaged"):
        read_frames(tmp_path / "cut.jpg")
    for name in ("moving.png", "moving.gif"):
        first.save(tmp_path / name, save_all=True, append_images=rest, duration=100)
    with pytest.raises(VideoError, match="several pictures"):
        read_frames(tmp_path / "moving.png")
    assert numbers([tmp_path / "moving.gif"]) == [[0, 5, 11]]


def test_ids_are_looked_up_in_a_folder(tmp_path, clip):
    shutil.copy(clip, tmp_path / "v1.2 [a].MP4")
    write_frames(tmp_path / "7")
    Image.fromarray(LAST[3]).save(tmp_path / "photo.png")
    (tmp_path / "photo.json").touch()
    assert numbers(str(tmp_path), ["photo", "7", "v1.2 [a]", "photo.png"]) == [[3], [0, 5, 11], [0, 14, 29], [3]]


def test_an_id_with_two_candidates_is_an_error_for_that_id_alone(tmp_path, clip):
    for name in ("a.mp4", "a.avi", "b.mp4"):
        shutil.copy(clip, tmp_path / name)
    assert numbers(tmp_path, ["b"]) == [[0, 14, 29]]
    with pytest.raises(ValueError, match=r"id 'a'.*'a.avi', 'a.mp4'"):
        check_videos(tmp_path, ["a"], 1)


def test_an_id_cannot_leave_the_folder(tmp_path, clip):
    folder = write_frames(tmp_path / "outside") / "videos"
    folder.mkdir()
    ids = ["..", ".", "", "../frame0", "../frame0.png", str(clip), str(clip.with_suffix("")), "*"]
    assert all(isinstance(video, VideoError) for video in check_videos(folder, ids, len(ids)))


def test_a_folder_is_listed_once_until_it_changes(tmp_path, clip, monkeypatch):
    shutil.copy(clip, tmp_path / "a.mp4")
    os.utime(tmp_path, (1, 1))
    scan, scans = os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda path: scans.append(path) or scan(path))
    for _ in range(3):
        check_videos(tmp_path, ["a", "a", "b"], 3)
    assert len(scans) == 1
    shutil.copy(clip, tmp_path / "b.mp4")
    assert numbers(tmp_path, ["b"]) == [[0, 14, 29]]


def test_what_is_missing_is_returned_as_an_error_that_names_the_sample(tmp_path, clip):
    found, no_file, no_entry = check_videos({7: clip, "b": tmp_path / "gone.mp4"}, ["7", "b", "c"], 3)
    assert frame_numbers(pixels(found)) == [0, 14, 29]
    assert (no_file.clip, no_file.path) == ("sample 1 (id 'b')", str(tmp_path / "gone.mp4"))
    assert (type(no_entry), no_entry.clip) == (VideoError, "sample 2 (id 'c')")


def test_keys_follow_content(tmp_path, clip):
    def key(video):
        return check_video(video).memory_key

    copy, folder = shutil.copy(clip, tmp_path / "copy.mp4"), write_frames(tmp_path / "frames")
    (tmp_path / "link.mp4").symlink_to(copy)
    assert key(tmp_path / "link.mp4") == key(copy)
    assert key(VideoSegment(copy, 1, 2)) == key((copy, 1.0, 2.0))
    assert key(FIRST) == key(LAST)
    changed = FIRST.clone()
    changed[7, 1, 30, 30] ^= 1
    videos = [copy, (copy, 1, 2), (copy, 1, 2.1), folder, FIRST, changed, FIRST.reshape(12, 3, 96, 64)]
    keys = list(map(key, videos))
    os.utime(copy, (1, 1))
    os.utime(folder / "frame5.png", (1, 1))
    assert len({*keys, key(copy), key(folder)}) == len(keys) + 2


@pytest.mark.cuda
def test_frames_on_a_gpu():
    assert torch.equal(pixels(FIRST.cuda(), Sampling()), FIRST.cuda())
    assert check_video(FIRST.cuda()).key == check_video(FIRST).key


def test_previews(tmp_path):
    avi = write_clip(tmp_path / "clip.avi", numbered_frames(30, 128, 192))
    for video, expected in [(avi, [0, 14, 29]), ((avi, 1, 2), [10, 14, 19]), (FIRST, [0, 5, 11]), (LAST[5], [5])]:
        with Image.open(io.BytesIO(preview_gif(video, num_frames=3, max_side=72))) as gif:
            frames = [gif.seek(index) or np.array(gif.convert("RGB")) for index in range(gif.n_frames)]
            assert (gif.format, gif.size) == ("GIF", (72, 48))
        assert frame_numbers(np.stack(frames).transpose(0, 3, 1, 2)) == expected
    with pytest.raises(ValueError, match="no pixels"):
        preview_gif(torch.ones(4))
    with pytest.raises(VideoError):
        preview_gif(tmp_path / "gone.mp4")
