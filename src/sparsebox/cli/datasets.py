"""Commands that inspect and reshape datasets."""

from typing import Annotated, Any

import typer

import sparsebox
from sparsebox.cli.options import CopyImages, Data, Json, OutFolder, Seed, Split, print_json, print_table, reads_data

app = typer.Typer()

ClassNames = Annotated[str | None, typer.Option(metavar="CLASSES", help="Only these classes, as a,b.")]


@app.command()
@reads_data
def sparsify(
    data: Data,
    alpha: Annotated[float, typer.Option(help="The chance that an image loses its boxes of a class.")],
    out: OutFolder,
    classes: ClassNames = None,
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
