"""The command that writes a model for other programs."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, or its model.safetensors.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new ONNX file.")],
    min_score: Annotated[float, typer.Option(metavar="S", help="Leave out weaker detections.")] = 0.001,
    max_detections: Annotated[
        int | None, typer.Option(metavar="N", help="The most for one image. Default: the model's, at least 100.")
    ] = None,
) -> None:
    """Write a model as ONNX. The file holds the resizing, NMS and the class names too.

    Example: sparsebox export runs/first --out model.onnx
    """
    from sparsebox.inference.export import export

    export(run, out, min_score=min_score, max_detections=max_detections)
