import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from sparsebox import InputError, inspect, merge, split
from sparsebox.boxes import iou
from sparsebox.tools.copies import grouping, search
from sparsebox.tools.copies.find import groups_of, picture_numbers
from sparsebox.tools.merging.shared_images import _repeats
from tests.data.dense import plain_dataset


def photo(seed, size=(160, 120)):
    """Blobs of two sizes, which have the corners and the smooth areas of a photo."""
    random = np.random.default_rng(seed)
    coarse, fine = (Image.fromarray(random.integers(30, 220, (n, n, 3), np.uint8)).resize(size) for n in (5, 25))
    return Image.blend(coarse, fine, 0.4)


def noisy(image, sigma, seed=0):
    noise = np.random.default_rng(seed).normal(0, sigma, (image.height, image.width, 3))
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


def frame(number, size=8):
    """One camera's view, with a small object in another place in each frame."""
    image, (y, x) = noisy(photo(0), 2, number), divmod(number, 12)
    image.paste("white", (12 * x + 4, 12 * y + 4, 12 * x + 4 + size, 12 * y + 4 + size))
    return image


def written(folder, images, quality=80):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, quality=quality)
    return [str(folder / name) for name in images]


def dataset_of(folder, images, **options):
    written(folder, images)
    data = plain_dataset({name: ["a"] for name in images}, folder, **options)
    data.images.size[:] = [image.size[::-1] for image in images.values()]
    return data


def augmented(image, version):
    if version == 1:
        return ImageOps.mirror(image).rotate(12, Image.Resampling.BILINEAR)
    return noisy(image.crop((20, 5, 150, 105)).resize(image.size), 6) if version else image


def export(photos, versions, first=0):
    return {f"{n}_jpg.rf.{v:032x}.jpg": augmented(photo(first + n), v) for n in range(photos) for v in versions}


def sides_of_photos(dataset):
    sides = {}
    for name in dataset.splits.keys() - {"trainval"}:
        for row in dataset.splits[name]:
            sides.setdefault(dataset.path(row).name.partition("_")[0], set()).add(name)
    return sides


COPIES = {
    "recompressed": lambda image: image,
    "smaller": lambda image: image.resize((80, 60)),
    "stretched": lambda image: image.resize((200, 200)),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "grey": lambda image: image.convert("L"),
    "noisy": lambda image: noisy(image, 6),
    **{turn.name: lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose},
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_found_under_any_name(tmp_path, kind):
    files = written(tmp_path, {f"{n}.png": photo(n) for n in range(5)})
    files += written(tmp_path, {f"other{n}.jpg": COPIES[kind](photo(n)) for n in range(5)}, quality=50)
    assert picture_numbers(files).tolist() == [0, 1, 2, 3, 4] * 2


def test_a_copy_that_is_turned_by_its_exif_tag_is_found(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(0).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "b.jpg", exif=exif)
    assert picture_numbers([*written(tmp_path, {"a.jpg": photo(0)}), str(tmp_path / "b.jpg")]).tolist() == [0, 0]


def test_many_copies_of_a_picture_form_one_group(tmp_path):
    files = written(tmp_path, {f"{n}.jpg": photo(n % 2).resize((100 + n, 80)) for n in range(40)})
    assert picture_numbers(files).tolist() == [0, 1] * 20


def test_frames_of_one_camera_differ_and_their_copies_are_found_with_few_comparisons(tmp_path, monkeypatch):
    files = written(tmp_path, {f"{n}.jpg": frame(n) for n in range(100)})
    files += written(tmp_path, {f"copy{n}.jpg": frame(n).resize((120, 90)) for n in (3, 50, 77)})
    compared, same_pixels = [], grouping.same_pixels
    monkeypatch.setattr(grouping, "same_pixels", lambda *pair, **how: compared.append(1) or same_pixels(*pair, **how))
    monkeypatch.setattr(search, "BUCKET", 16)
    assert groups_of(picture_numbers(files)) == [[3, 100], [50, 101], [77, 102]]
    assert len(compared) < 3 * len(files)


def test_a_slow_video_is_not_one_chain(tmp_path):
    frames = {f"{n}.png": photo(0, (320, 240)) for n in range(30)}
    for n, image in enumerate(frames.values()):
        patch = Image.new("L", (1280, 960))
        patch.paste(255, (400 + n, 400, 424 + n, 424))
        image.paste("white", mask=patch.reduce(4))
    picture = picture_numbers(written(tmp_path, frames))
    assert picture[0] != picture[15] != picture[29]


def test_blank_missing_and_damaged_files_join_only_their_own_bytes(tmp_path):
    images = {f"dark{n}.jpg": noisy(Image.new("RGB", (160, 120), (9, 9, 9)), 3, n) for n in range(4)}
    images |= {f"plain{n}.png": Image.new("L", (160, 120), 250 + n) for n in range(4)}
    for n in range(4):
        images[f"page{n}.jpg"] = page = Image.new("L", (160, 120), 255)
        page.paste(100, (10 + 12 * n, 20, 16 + 12 * n, 26))
    files = written(tmp_path, images)
    (tmp_path / "damaged.jpg").write_bytes(b"no image")
    files += [str(tmp_path / name) for name in ("damaged.jpg", "gone.jpg", "gone too.jpg")]
    assert groups_of(picture_numbers([*files, shutil.copy(files[4], tmp_path / "same.png")])) == [[4, 15]]


def test_generated_scenes_and_blood_slides_are_no_copies(scenes, shared):
    files = [*sorted((shared / "data/bccd/JPEGImages").iterdir())[:100], *map(scenes.path, range(len(scenes)))]
    assert not groups_of(picture_numbers(list(map(str, files))))


def test_the_pictures_that_voc_has_twice_are_found(shared):
    ids = ["000338", "000949", "008037", "007284", "005042", "009623"]
    files = [str(shared / f"data/voc2007/JPEGImages/{id}.jpg") for id in ids]
    assert picture_numbers(files).tolist() == [0, 1, 2] * 2


def test_one_stem_joins_versions_of_a_photo_and_not_different_photos(tmp_path):
    files = written(tmp_path / "a", export(3, [1])) + written(tmp_path / "b", export(3, [2]))
    files += written(tmp_path / "others", export(3, [0], first=10)) + written(tmp_path, {"2.jpg": photo(2)})
    assert groups_of(picture_numbers(files)) == [[0, 3], [1, 4], [2, 5, 9]]


def test_versions_whose_files_are_missing_go_by_their_names():
    files = [f"/nowhere/{folder}/{n // 2}_jpg.rf.{n}.jpg" for folder in "ab" for n in range(6)]
    assert groups_of(picture_numbers(files)) == [[n, n + 1] for n in range(0, 12, 2)]


def test_an_export_s_own_versions_need_no_pixels_but_a_crowded_stem_does(tmp_path):
    images = {f"{n // 2}_jpg.rf.{n}.jpg": photo(n) for n in range(6)}  # as unlike as two mosaics
    images |= {f"image_jpg.rf.{n}.jpg": augmented(photo(10 + n // 2), n % 2) for n in range(6)}
    assert groups_of(picture_numbers(written(tmp_path, images))) == [[n, n + 1] for n in range(0, 12, 2)]


@pytest.mark.parametrize("val", [2, 0.3])
def test_split_keeps_augmentations_together(tmp_path, val):
    result = split(dataset_of(tmp_path, export(8, range(3))), val=val, test=3)
    assert set(map(len, sides_of_photos(result).values())) == {1}
    assert sum(map(len, result.splits.values())) == 24


def test_split_brings_together_what_earlier_splits_had_apart(tmp_path, caplog):
    images = export(6, [0]) | {"0_copy.jpg": photo(0).resize((80, 60)), "9_new.jpg": photo(9), "10_none.jpg": photo(10)}
    result = split(dataset_of(tmp_path, images, splits={"train": range(6), "test": [6, 7]}), val=2)
    assert result.splits["test"].tolist() == [7]
    assert len(sides_of_photos(result)["0"]) == 1
    assert sum(map(len, result.splits.values())) == 8
    assert "Moved 1 of 2 images out of test" in caplog.text
    assert "In no split, before and now: 1 image, such as" in caplog.text


def test_copies_of_a_single_picture_cannot_be_split(tmp_path):
    with pytest.raises(InputError, match="the 5 images are copies of only 1 picture"):
        split(dataset_of(tmp_path, {f"{n}.jpg": photo(0).resize((90 + n, 70)) for n in range(5)}))


def test_merge_puts_two_exports_of_a_photo_on_one_side_and_loses_none(tmp_path):
    a = dataset_of(tmp_path / "a", export(4, [1]), splits={"train": [0, 1, 2], "val": [3]})
    b = dataset_of(tmp_path / "b", export(4, [2]), splits={"train": [0, 3], "val": [1], "test": [2]})
    merged = merge(a, b)
    assert sides_of_photos(merged) == {"0": {"train"}, "1": {"val"}, "2": {"test"}, "3": {"val"}}
    assert (sum(map(len, merged.splits.values())), merged.history[-1]["held_out"]) == (8, 3)
    others = dataset_of(tmp_path / "c", export(4, [0], first=10), splits={"train": [3], "val": [0, 1, 2]})
    assert merge(a, others).history[-1]["held_out"] == 0


def test_inspect_names_an_augmentation_in_another_split(tmp_path):
    images = {f"{folder}/{name}": image for v, folder in enumerate("tv") for name, image in export(1, [v]).items()}
    data = dataset_of(tmp_path, images, splits={"train": [0], "val": [1]})
    [problem] = inspect(data)["problems"]
    assert (problem["kind"], problem["file"]) == ("copy-across-splits", str(data.path(0)))
    assert str(data.path(1)) in problem["message"]


def test_repeated_boxes_pair_as_the_plain_greedy_rule_has_it():
    random = np.random.default_rng(0)
    old, new = (np.tile(random.integers(0, 150, (n, 2)), 2) + np.array([0.0, 0, 12, 12]) for n in (300, 600))
    overlap, expected = iou(old, new), np.zeros(len(new), bool)
    while overlap.max() >= 0.5:
        first, second = np.unravel_index(overlap.argmax(), overlap.shape)
        expected[second] = True
        overlap[first] = overlap[:, second] = 0
    assert 100 < expected.sum() < 300
    assert (_repeats(old, new) == expected).all()
