"""What a model learns from merged sources: `python benchmarks/merging.py CASE... --data DIR --out DIR`.

DIR of `--data` holds `bccd` and `construction-safety`. Finished runs in `--out` are used again.
A detection is *foreign* if its class belongs to a source with other scenes than its image has.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import sparsebox
from sparsebox.data.relabel import only
from sparsebox.evaluation.found import aligned
from sparsebox.experiments.scenes import generate
from sparsebox.formats.convert import save

CONFIDENT = 0.5


def scenes(options):
    folder = options.out / "scenes"
    if not folder.exists():
        save(generate(options.out / "scene-images", {"train": 240, "test": 60}), folder)
    return sparsebox.load(folder)


def training(dataset, most=None):
    rows = dataset.training_rows()
    return replace(dataset.select(np.sort(np.random.default_rng(0).permutation(rows)[:most])), splits={})


def halves(site):
    """Cut the training images in two. One half boxes only people, the other only helmets and vests."""
    images = training(site)
    first = np.random.default_rng(0).permutation(len(images)) < len(images) // 2
    sources = [(images.select(first), "person"), (images.select(~first), "helmet,vest")]
    parts = [only(part, site.classes.mask(names)) for part, names in sources]
    return parts, only(site.split("test"), site.classes.mask("person,helmet,vest"))


def cases(options):
    """Return, for each case, the sources to merge and a test set for each kind of scene."""
    street, (blood, site) = scenes(options), (sparsebox.load(options.data / n) for n in ("bccd", "construction-safety"))
    (people, gear), same = halves(site)
    tests = {"scenes": street.split("test"), "bccd": blood.split("test"), "construction-safety": site.split("test")}

    def tested(*names):
        return {name: tests[name] for name in names}

    return {
        "scenes+bccd": ([training(street), training(blood)], tested("scenes", "bccd")),
        "bccd+site": ([training(blood), training(site)], tested("bccd", "construction-safety")),
        "same-scenes": ([people, gear], {"construction-safety": same}),
        "added": ([training(site)], tests),
        "three": ([people, gear, training(blood, 30)], {"construction-safety": same, **tested("bccd")}),
    }


def measure(run, tests):
    foreign = confident = 0
    for name, truth in tests.items():
        file = run.with_name(f"{run.name}-{name}.json")
        if not file.exists():
            sparsebox.predict(run, truth, file)
        everything = sparsebox.read_detections(file)
        sure = everything.boxes.score > CONFIDENT
        own = aligned(truth, file)
        confident, foreign = confident + sure.sum(), foreign + sure.sum() - (own.score > CONFIDENT).sum()
        scores = sparsebox.evaluate(truth, file, protocol="coco", split="all")
        _, precision, recall, _ = np.mean(list(scores.at(CONFIDENT).values()), 0)
        figures = 100 * np.array([scores.map, scores.ap50, precision, recall])
        print("  {}: AP {:.1f}, AP50 {:.1f}, precision {:.1f}, recall {:.1f}".format(name, *figures))
    print(f"  foreign: {foreign:,} of {confident:,} detections above {CONFIDENT}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=["scenes+bccd", "bccd+site", "same-scenes", "three", "added"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", default="small")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--from", dest="from_run", help="for `added`: the run of scenes+bccd, to add classes to")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    known = cases(options)
    for case in options.cases:
        sources, tests = known[case]
        run = options.out / f"{case}-{options.preset}-{options.method}-{options.steps or 'full'}"
        settings = {"preset": options.preset, "method": options.method, "steps": options.steps}
        sparsebox.train(sparsebox.merge(sources), run, resume=True, from_run=options.from_run, **settings)
        print(f"{run.name}:")
        measure(run, tests)


if __name__ == "__main__":
    main()
