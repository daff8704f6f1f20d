"""Adding classes to a trained model: `python benchmarks/add_class.py DATA --old a,b --new c --out DIR`.

The training images are divided at random. The old model learns its classes on one part. In the other part, only the
images with a new class are kept, and only the new classes are boxed.
The old images are not used again, but finished runs in DIR are.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import sparsebox
from sparsebox.data.relabel import only

METHODS = {"plain fine-tuning": "baseline", "default": "auto"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--new", required=True)
    parser.add_argument("--old", help="by default, all the others")
    parser.add_argument("--old-steps", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--split", default="test", help="the split to score")
    options = parser.parse_args()

    whole = sparsebox.load(options.data)
    new = whole.classes.mask(options.new)
    old = whole.classes.mask(options.old) if options.old else ~new
    training, truth = replace(whole.select(whole.training_rows()), splits={}), whole.split(options.split)
    first = np.random.default_rng(0).random(len(training)) < 0.5
    later = only(training.select(~first), new)
    later = later.select(np.unique(later.boxes.image))

    def scored(name, data, **settings):
        run, found = options.out / name, options.out / f"{name}-{options.split}.json"
        sparsebox.train(data, run, resume=True, **settings)
        if not found.exists():
            sparsebox.predict(run, truth, found)
        return sparsebox.evaluate(truth, found, protocol="voc")

    before = scored("old", only(training.select(first), old), steps=options.old_steps)
    groups = [[name for name, chosen in zip(whole.classes.names, mask, strict=True) if chosen] for mask in (old, new)]
    print(f"{first.sum():,} old and {len(later):,} new images. Old classes: {100 * before.mean(groups[0])['ap50']:.1f}")
    for name, method in METHODS.items():
        after = scored(method, later, from_run=options.out / "old", method=method, steps=options.steps, replay=False)
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(*100 * np.array(after.difference(before, groups[0])["ap50"]))
        kept, added = (100 * after.mean(group)["ap50"] for group in groups)
        print(f"{name}: old classes {kept:.1f}, change {change}; new classes {added:.1f}", flush=True)


if __name__ == "__main__":
    main()
