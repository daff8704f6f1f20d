from itertools import combinations

import numpy as np
import pytest

from sparsebox.reports import lettering as letters
from sparsebox.reports.draw import class_colour, draw_boxes, side_by_side
from sparsebox.reports.lettering import lettering


def grey(height, width):
    return np.full((height, width, 3), 128, np.uint8)


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


@pytest.mark.parametrize("width", [128, 640, 6000])
def test_a_box_lands_in_place_and_its_label_is_readable_at_any_size(width):
    image = grey(width // 2, width)
    picture = draw_boxes(image, [np.array([0.2, 0.2, 0.7, 0.4]) * width], [1], ["cat", "dog"], [0.9])
    assert (image == 128).all()
    edge = picture.shape[1]
    left, top, right, bottom = extent(picture[..., 0] == class_colour(1)[0])
    assert np.array([left, right, bottom]) / edge == pytest.approx([0.2, 0.7, 0.4], abs=0.005)
    assert max(15, edge / 50) <= 0.2 * edge - top <= edge / 20


def test_labels_stay_in_the_picture_and_off_each_other():
    one, two = (draw_boxes(grey(300, 500), [[400, -20, 520, 90]] * n, range(n), ["cat", "dog"]) for n in (1, 2))
    label = (one == class_colour(0)).all(-1)[4:14, 404:425]
    assert label.mean() > 0.4
    assert (one[4:14, 404:425] == two[4:14, 404:425]).all()
    assert draw_boxes(grey(3, 900), [[0, 0, 900, 3]], [0], ["x" * 500]).shape == (3, 900, 3)


def test_an_image_without_boxes_is_unchanged():
    assert (draw_boxes(grey(300, 500), np.zeros((0, 4)), [], []) == 128).all()


def test_neighbouring_classes_have_distinct_colours():
    assert min(np.abs(np.subtract(*pair)).sum() for pair in combinations(map(class_colour, range(20)), 2)) > 50


@pytest.mark.parametrize("pair", ["éñ", "шл", "κρ", "安帽", "ヘル", "헬멧", "خذ", "קס", "हल", "หม", "ảể"])
def test_letters_of_any_script_are_told_apart(pair):
    first, second = (lettering(letter, 20) for letter in pair)
    assert first.any() and second.any()
    assert not np.array_equal(first, second)


def test_a_script_without_a_font_is_spelled_in_latin_letters(monkeypatch):
    monkeypatch.setattr(letters, "_system_fonts", list)
    assert np.array_equal(lettering("ክ", 20), lettering("k", 20))


def test_pictures_stand_side_by_side_under_their_captions():
    red, blue = np.full((50, 200, 3), (255, 0, 0), np.uint8), np.full((80, 300, 3), (0, 0, 255), np.uint8)
    sheet = side_by_side([red, blue], ["before", "after"])
    left, right = (extent((sheet == picture[0, 0]).all(-1)) for picture in (red, blue))
    assert (left[2:] - left[:2]).tolist() == [199, 49] and (right[2:] - right[:2]).tolist() == [299, 79]
    assert left[1] == right[1] and left[2] < right[0]
    assert sheet[: left[1], : left[2]].min() == sheet[: left[1], right[0] :].min() == 0
