"""Saying how many confident detections the labels could not judge."""

from sparsebox.errors import listing, percent
from sparsebox.evaluation.scores import Scores


def unjudged_note(scores: Scores, score: float = 0.5) -> str | None:
    """Return a few sentences on the unjudged detections above a score, if there are any."""
    classes = dict(sorted(scores.unjudged(score).items(), key=lambda item: -item[1].unjudged))
    if not classes:
        return None
    count, confident = sum(own.unjudged for own in classes.values()), scores.confident(score)
    each = listing(f"{name} {own.unjudged:,} of {own.confident:,}" for name, own in classes.items())
    sentences = [
        f"{count:,} of {confident:,} detections above score {score:g} went unjudged, as their class is unknown or "
        f"partial in their image: {each}."
    ]
    if 2 * count > confident:
        sentences.append("That is most of them, so AP and precision may be far too high.")
    elif most := listing((name for name, own in classes.items() if 2 * own.unjudged > own.confident), 5):
        sentences.append(f"That is most of those of {most}, whose AP and precision may be far too high.")
    if scores.classes:
        sentences.append(f"Strict mAP, which counts unjudged detections as wrong, is {percent(scores.strict_map)}.")
    return " ".join(sentences)
