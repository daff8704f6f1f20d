"""What the terminal, the report and the notebook views say about scores."""

from sparsebox.errors import listing, percent
from sparsebox.evaluation.scores import Scores

NO_SCORE = "There is no score: the truth has no box to find. Crowds and difficult objects do not count."


def conditions(scores: Scores) -> list[str]:
    """Return the protocol, the IoU thresholds, the split and the confidence threshold, a few words for each."""
    iou = scores.matches.protocol.thresholds
    words = [f"Protocol {scores.protocol}", f"IoU {iou[0]:g} to {iou[-1]:g}" if len(iou) > 1 else f"IoU {iou[0]:g}"]
    if scores.split:
        words.append(f"split {scores.split}")
    if scores.min_score is not None:
        words.append(f"scores above {scores.min_score:g}")
    return words


def never_absent_note(scores: Scores) -> str | None:
    """Name the classes that can have no false positive in an image without their boxes, if there are any."""
    if not scores.never_absent:
        return None
    names = listing(scores.never_absent)
    return f"Precision and AP may be too high for these classes, because no image is known to be without them: {names}."


def unjudged_note(scores: Scores, score: float = 0.5) -> str | None:
    """Return a few sentences on the unjudged detections above a score, if there are any."""
    classes = dict(sorted(scores.unjudged(score).items(), key=lambda item: -item[1].unjudged))
    if not classes:
        return None
    count, confident = sum(counts.unjudged for counts in classes.values()), scores.confident(score)
    each = listing(f"{name} {counts.unjudged:,} of {counts.confident:,}" for name, counts in classes.items())
    sentences = [
        f"{count:,} of {confident:,} detections above score {score:g} are unjudged ({each}). They match no box, but "
        "their class is not fully labelled in their image."
    ]
    if 2 * count > confident:
        sentences.append("That is most of them, so AP and precision may be far too high.")
    elif most := listing((name for name, counts in classes.items() if 2 * counts.unjudged > counts.confident), 5):
        sentences.append(f"Most detections of {most} are unjudged, so their AP and precision may be far too high.")
    if scores.classes:
        sentences.append(f"Strict mAP, which counts unjudged detections as wrong, is {percent(scores.strict_map)}.")
    return " ".join(sentences)
