"""The command that joins several models' detections."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sparsebox.cli.models import Ancestors, Format
from sparsebox.cli.options import Split, reads_data

app = typer.Typer()


@app.command()
@reads_data
def ensemble(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="Detections in the same images, any format.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file; .json is COCO results.")],
    method: Annotated[str, typer.Option(metavar="wbf|nms", help="Weighted box fusion, or suppression.")] = "wbf",
    iou: Annotated[
        float | None, typer.Option(metavar="T", help="More overlap is one object. Default: 0.55, and 0.5 for nms.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar="A,B", help="One for each file. Default: equal.")] = None,
    scores: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE_OR_RUN",
            help="Weigh class by class, from `evaluate --json` on validation images or a run. Once for each file.",
        ),
    ] = None,
    min_score: Annotated[float, typer.Option(metavar="S", help="Leave out weaker results.")] = 0.0,
    max_detections: Annotated[int | None, typer.Option(metavar="N", help="The most for one image.")] = None,
    ancestors: Ancestors = None,
    data: Annotated[
        Path | None, typer.Option("--data", metavar="DATA", help="The dataset or images, for ids, names and sizes.")
    ] = None,
    split: Split = None,
    format: Format = None,
    input_format: Annotated[
        str | None, typer.Option(metavar="NAME", help="That of the files, if unrecognised.")
    ] = None,
    model_names: Annotated[Path | None, typer.Option(metavar="FILE", help="The classes that numbers refer to.")] = None,
    **reading: Any,
) -> None:
    """Join the detections of several models.

    Example: sparsebox ensemble a.json b.json --scores runs/a --scores runs/b --out both.json
    """
    from sparsebox.inference.ensemble import ensemble

    options: dict[str, Any] = {"method": method, "iou": iou, "weights": weights, "scores": scores or None, **reading}
    options |= {"min_score": min_score, "max_detections": max_detections, "ancestors": ancestors}
    options |= {"input_format": input_format}
    ensemble(files, out, data=data, split=split, format=format, model_names=model_names, **options)
