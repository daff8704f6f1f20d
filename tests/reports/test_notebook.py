from dataclasses import replace

import numpy as np
from lxml import html

from sparsebox import evaluate, inspect, missing, parts
from sparsebox.data import Classes
from sparsebox.data.prediction import Prediction
from tests.reports.made import HOSTILE, guesses, many_classes


def results(truth):
    found = guesses(truth, 0)
    scores = evaluate(truth, found, split="all")
    return [truth, found, scores, inspect(truth), parts(truth), missing(found, truth)]


def rows(text):
    return [[cell.text_content() for cell in row] for row in html.fromstring(text).xpath("//tbody/tr")]


def test_results_show_tables_and_pictures_in_which_names_stay_text(scenes):
    truth = replace(scenes, classes=Classes.named([HOSTILE, *scenes.classes.names[1:]]))
    views = [result._repr_html_() for result in results(truth)]
    views.append(
        Prediction(np.array([[1.0, 2, 30, 40]]), np.array([0.9]), np.array([0]), [HOSTILE], (50, 80))._repr_html_()
    )
    for view in views:
        assert HOSTILE in [row[0] for row in rows(view)]
        assert not html.fromstring(view).xpath("//script | //*[@onerror] | //img[not(starts-with(@src, 'data:'))]")
    scores, boxes = evaluate(truth, guesses(truth, 0), split="all"), str((truth.boxes.label == 0).sum())
    assert [HOSTILE, boxes, ""] in rows(views[0]) and views[0].count("<img") == 4
    assert [HOSTILE, boxes, f"{100 * scores.classes[HOSTILE]:.1f}"] in [row[:3] for row in rows(views[2])]
    assert rows(views[-1]) == [[HOSTILE, "0.900", "1", "2", "30", "40"]]


def test_large_results_stay_small_and_need_no_image_files():
    views = [result._repr_html_() for result in results(many_classes(1200))]
    assert all(len(rows(view)) == 15 and len(view) < 30_000 for view in views) and "and 1,185 more" in views[0]
    assert "in 1 image of 3" in many_classes(5, images=50_000)._repr_html_()


def test_empty_results_show_themselves(scenes):
    empty = replace(scenes, boxes=scenes.boxes[:0])
    for result in (empty, scenes.select([]), guesses(empty, 0), evaluate(empty, guesses(empty, 0), split="all")):
        assert "0 boxes" in result._repr_html_()
    assert "0 pairs" in parts(empty)._repr_html_()
