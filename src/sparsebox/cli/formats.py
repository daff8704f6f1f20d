"""Commands that convert between formats."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from sparsebox.cli.options import CopyImages, Data, Json, OutFolder, Split, print_json, reads_data

app = typer.Typer()


@app.command()
@reads_data
def convert(
    data: Data,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="coco, lvis, voc, yolo, openimages, or sparsebox (lossless).")
    ],
    out: OutFolder,
    split: Split = None,
    copy_images: CopyImages = False,
    json: Json = False,
    **reading: Any,
) -> None:
    """Write a dataset in another format, and say what that format cannot hold.

    \b
    sparsebox convert VOC2007 --to yolo --out voc-yolo
    sparsebox convert boxes.csv --labels labels.csv --images photos --to lvis --out verified
    """
    import sparsebox

    result = sparsebox.convert(data, to, out, split=split, copy_images=copy_images, **reading)
    if json:
        print_json(asdict(result))
    else:
        print(f"Wrote {result.images:,} images and {result.boxes:,} boxes to {result.out} as {result.format}.")
