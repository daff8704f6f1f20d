"""Commands that end in a page to look at."""

from pathlib import Path
from typing import Annotated

import typer

from sparsebox.cli.options import print_table

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder. Default: sparsebox-demo.")] = None,
) -> None:
    """Train with and without part-aware sampling on generated scenes."""
    from sparsebox.walkthrough.run import CONFIDENT, PART_NAMES, demo

    result = demo(out)
    rows = []
    for method, scores in result.scores.items():
        confident = scores.sweep(PART_NAMES, [CONFIDENT])[0]
        figures = scores.ap50, scores.mean(PART_NAMES)["ap50"], confident["ap50"]
        rows.append([method, *(f"{100 * figure:.1f}" for figure in figures)])
    print("\nAP50 on fully labelled test scenes:")
    print_table(["method", "all classes", "parts", f"parts, scores above {CONFIDENT}"], rows)
    print("\nPictures:", *result.pictures, sep="\n  ")
