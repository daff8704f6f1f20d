"""Commands that find and add missing labels."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sparsebox.cli.models import Device
from sparsebox.cli.options import CopyImages, Data, Json, OutFolder, Split, print_json, print_table, reads_data
from sparsebox.errors import counted

app = typer.Typer()


@app.command()
@reads_data
def missing(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run, or a file of detections from any model.")],
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file of candidates; .json is COCO results.")],
    split: Split = None,
    min_score: Annotated[float, typer.Option(metavar="S", help="Leave out weaker candidates.")] = 0.1,
    iou: Annotated[
        float, typer.Option(metavar="T", help="Above this overlap with a box of its class, a detection is that object.")
    ] = 0.3,
    page: Annotated[Path | None, typer.Option(metavar="FILE", help="The review page. Default: beside --out.")] = None,
    count: Annotated[int, typer.Option(metavar="N", help="Candidates on the page; 0 for no page.")] = 500,
    device: Device = "auto",
    format: Annotated[str | None, typer.Option(metavar="NAME", help="The format of a file of detections.")] = None,
    model_names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The class list that the numbers in that file refer to.")
    ] = None,
    trust_ids: Annotated[bool, typer.Option("--trust-ids", help="Go on even if its ids seem to be wrong.")] = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Rank the objects that the labels probably lack.

    It also writes a page on which to accept or reject them.

    Example: sparsebox missing runs/first my-data --out missing.json
    """
    from sparsebox.labelling.missing import missing

    options: dict[str, Any] = {"min_score": min_score, "iou": iou, "page": page, "count": count, "device": device}
    options |= {"format": format, "model_names": model_names, "trust_ids": trust_ids}
    result = missing(run, data, out, split=split, **options, **reading)
    if as_json:
        print_json(result.to_json())
        return
    rows = (
        [name, *list(row.values())[:-1], "?" if row["missing_share"] is None else f"{row['missing_share']:.0%}"]
        for name, row in result.classes.items()
        if row["boxes"] or row["candidates"]
    )
    print_table(["class", "boxes", "candidates", "where verified", "missing (estimate)"], rows)
    print(f"\nWrote {counted(len(result.detections), 'candidate')} to {out}, best first.")
    if result.page:
        print(f"To accept or reject them, open {result.page}")


@app.command()
@reads_data
def apply(
    data: Data,
    decisions: Annotated[Path, typer.Argument(metavar="DECISIONS", help="The file that the review page saved.")],
    out: OutFolder,
    to: Annotated[str, typer.Option(metavar="FORMAT", help="As in convert. CVAT imports coco.")] = "coco",
    copy_images: CopyImages = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Copy a dataset with the boxes accepted on the review page.

    Example: sparsebox apply my-data decisions.json --out my-data-2
    """
    from sparsebox.labelling.decisions import apply

    result = apply(data, decisions, out=out, to=to, copy_images=copy_images, **reading)
    added = result.history[-1]["boxes"]
    if as_json:
        print_json({"out": str(out), "format": to, "images": len(result), "boxes": len(result.boxes), "added": added})
    else:
        print(f"Added {counted(added, 'model-proposed box')}, and wrote {out}.")
