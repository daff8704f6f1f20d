"""How good a run's class thresholds are on incomplete labels: `python benchmarks/thresholds.py TRUTH DETECTIONS`.

TRUTH is fully labelled. Each draw takes a random half of the detections' images, deletes labels there, and fits the
thresholds. They are judged on all labels of all those images, beside the thresholds of best F1 on these.
"""

import argparse

import numpy as np

import sparsebox
from sparsebox.console import quiet
from sparsebox.evaluation.found import aligned, named
from sparsebox.pseudo_labels.thresholds import MIN_BOXES, best_thresholds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth")
    parser.add_argument("detections")
    parser.add_argument("--alphas", type=float, nargs="+", default=[0, 0.3, 0.7])
    parser.add_argument("--draws", type=int, default=60)
    options = parser.parse_args()

    whole = sparsebox.evaluate(options.truth, options.detections, protocol="voc")
    truth, best = whole.matches.truth, whole.thresholds()
    found = aligned(truth, options.detections)
    print(f"AP50 {100 * whole.ap50:.1f}, best F1 {100 * np.mean([point.f1 for point in best.values()]):.1f}")
    for alpha in options.alphas:
        losses = []
        for seed in range(options.draws):
            half = np.random.default_rng(seed).permutation(len(truth)) < len(truth) / 2
            with quiet():
                labels = sparsebox.sparsify(truth, alpha, seed=seed, split=whole.split) if alpha else truth
                detections = named(found[half[found.image]], truth)
                scores = sparsebox.evaluate(labels.select(half), detections, protocol="openimages", split="all")
            boxes = dict(zip(truth.classes.names, scores.matches.counts[:, 0], strict=True))
            for name, threshold in best_thresholds(scores).items():
                if boxes[name] >= MIN_BOXES:
                    point = whole.at(threshold)[name]
                    losses.append((best[name].f1 - point.f1, point.recall / best[name].recall))
        f1, kept = 100 * np.array(losses).T
        print(
            f"alpha {alpha:g}: {len(f1)} fits lose {f1.mean():.1f} of F1, at worst {f1.max():.1f}. "
            f"{(kept < 80).sum()} lose over a fifth of the objects, and the worst keeps {kept.min():.0f}%."
        )


if __name__ == "__main__":
    main()
