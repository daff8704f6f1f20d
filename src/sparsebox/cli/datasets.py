"""Commands that inspect, reshape and convert datasets."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import sparsebox
from sparsebox.cli.options import (
    FORMAT_NAMES,
    CopyImages,
    Data,
    Json,
    OutFolder,
    Seed,
    Split,
    print_json,
    print_table,
    reads_data,
)
from sparsebox.errors import counted

app = typer.Typer()


def _per_source(metavar: str, help: str) -> Any:
    return typer.Option(metavar=f"[SOURCE:]{metavar}", help=help, show_default=False)


@app.command()
@reads_data
def inspect(
    data: Data,
    split: Split = None,
    decode: Annotated[bool, typer.Option("--decode", help="Decode every image, to find damaged files.")] = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Count the labels, list every problem, and say how to train."""
    from sparsebox.cli.summaries import print_inspection

    report = sparsebox.inspect(data, split=split, decode=decode, **reading)
    (print_json if as_json else print_inspection)(report)


@app.command()
@reads_data
def show(
    data: Data,
    out: OutFolder,
    split: Split = None,
    classes: Annotated[str | None, typer.Option(metavar="CLASSES", help="Only images with a box of a or b.")] = None,
    ids: Annotated[str | None, typer.Option(metavar="IDS", help="These images, by id or file name, as a,b.")] = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many images to draw, chosen at random.")] = 24,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Draw images with their boxes and label states."""
    files = sparsebox.show(data, out=out, split=split, classes=classes, ids=ids, count=count, seed=seed, **reading)
    if as_json:
        print_json({"pictures": list(map(str, files))})
    else:
        print(f"Wrote {counted(len(files), 'picture')} to {out}.")


@app.command()
@reads_data
def merge(
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="Datasets, in any mix of formats.")],
    out: OutFolder,
    rename: Annotated[list[str] | None, _per_source("OLD=NEW", "Rename a class; or a YAML file of old: new.")] = None,
    absent: Annotated[list[str] | None, _per_source("CLASSES", "These do not occur; or all that it lacks.")] = None,
    incomplete: Annotated[list[str] | None, _per_source("CLASSES", "Unknown, not absent, where unboxed.")] = None,
    partial: Annotated[list[str] | None, _per_source("CLASSES", "Only some instances in an image are boxed.")] = None,
    split: Annotated[list[str] | None, _per_source("NAME", "Take only this split.")] = None,
    images: Annotated[list[str] | None, _per_source("DIR", "Where the images are.")] = None,
    labels: Annotated[list[str] | None, _per_source("FILE", "Open Images image-level labels.")] = None,
    hierarchy: Annotated[list[str] | None, _per_source("FILE", "Open Images class hierarchy.")] = None,
    names: Annotated[list[str] | None, _per_source("FILE", "Class names.")] = None,
    copy_images: CopyImages = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Join datasets by class name. A class that a source lacks is unknown in its images, unless --absent names it.

    An option marked [SOURCE:] may be repeated. It holds for all sources, or for the one whose path, name or number
    comes before a colon: sparsebox merge a b --rename b:goal=goalpost --incomplete a:ball --out both
    """
    from sparsebox.cli.summaries import print_merge

    reading |= {"incomplete": incomplete, "partial": partial, "split": split, "images": images}
    reading |= {"labels": labels, "hierarchy": hierarchy, "names": names}
    reading |= {"rename": rename, "absent": absent, "copy_images": copy_images}
    merged = sparsebox.merge(data, out=out, **reading)
    if as_json:
        print_json({"images": len(merged), "boxes": len(merged.boxes), **merged.history[-1]})
    else:
        print_merge(merged, out, ["sparsebox", "merge", *map(str, data), *_typed(reading)])


def _typed(options: dict[str, Any]) -> Iterator[str]:
    """Yield the words that give these options."""
    for name, given in options.items():
        for value in filter(None, given if isinstance(given, list) else [given]):
            yield f"--{name.replace('_', '-')}"
            if value is not True:
                yield str(value)


@app.command()
@reads_data
def split(
    data: Data,
    out: OutFolder,
    val: Annotated[str | None, typer.Option(metavar="SIZE", help="5000, 0.2 or 20%. Without --test, 20%.")] = None,
    test: Annotated[str | None, typer.Option(metavar="SIZE", help="The same, for a test split.")] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The split to divide, if not the training one.")
    ] = None,
    seed: Seed = 0,
    copy_images: CopyImages = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Hold out images for validation or testing. No file moves."""
    result = sparsebox.split(
        data, out=out, val=val, test=test, split=split, seed=seed, copy_images=copy_images, **reading
    )
    sizes = {name: len(rows) for name, rows in result.splits.items()}
    if as_json:
        print_json({"splits": sizes})
    else:
        print_table(["split", "images"], sizes.items())
        print(f"\nWrote {out}.")


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="voc2007, voc2012, coco2017 or openimages.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder to write; NAME by default.")] = None,
    split: Annotated[str | None, typer.Option(metavar="NAMES", help="Only these splits, as train,val.")] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="CLASSES", help="Open Images: fetch the images of these classes, as a,b.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Open Images: at most so many images a class and split.")
    ] = None,
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Another server with the same file names.")] = None,
    as_json: Json = False,
) -> None:
    """Download a public dataset. Downloads are cached, checked, and continued after an interruption."""
    folder = sparsebox.fetch(name, out=out, split=split, classes=classes, count=count, mirror=mirror)
    if as_json:
        print_json({"path": str(folder)})
    else:
        print(f"The dataset is in {folder}.")


@app.command()
@reads_data
def sparsify(
    data: Data,
    alpha: Annotated[float, typer.Option(metavar="P", help="The chance that an image loses its boxes of a class.")],
    out: OutFolder,
    classes: Annotated[str | None, typer.Option(metavar="CLASSES", help="Thin only these classes, as a,b.")] = None,
    split: Split = None,
    per_box: Annotated[bool, typer.Option("--per-box", help="Delete each box alone, not a class at once.")] = False,
    seed: Seed = 0,
    copy_images: CopyImages = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Delete training labels at random, as the paper does. The other splits stay whole."""
    step = sparsebox.sparsify(
        data,
        alpha,
        out=out,
        classes=classes,
        split=split,
        seed=seed,
        per_box=per_box,
        copy_images=copy_images,
        **reading,
    ).history[-1]
    if as_json:
        print_json(step)
        return
    rows = [
        (name, row["boxes"], row["deleted"], row["boxes"] - row["deleted"]) for name, row in step["classes"].items()
    ]
    print_table(["class", "boxes", "deleted", "kept"], rows)
    print(f"\nThinned {step['images']:,} images and wrote {out}.")


@app.command()
@reads_data
def convert(
    data: Data,
    to: Annotated[str, typer.Option(metavar="FORMAT", help=f"{FORMAT_NAMES} (lossless).")],
    out: OutFolder,
    split: Split = None,
    copy_images: CopyImages = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Write a dataset in another format, and say what is lost.

    \b
    sparsebox convert VOC2007 --to yolo --out voc-yolo
    sparsebox convert boxes.csv --labels labels.csv --images photos --to lvis --out verified
    """
    result = sparsebox.convert(data, to, out, split=split, copy_images=copy_images, **reading)
    if as_json:
        print_json(asdict(result))
    else:
        print(f"Wrote {result.images:,} images and {result.boxes:,} boxes to {result.out} as {result.format}.")
