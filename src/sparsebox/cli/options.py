"""Arguments and options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

# Written out, since the tables that hold these names import NumPy and `--help` must not. A test keeps them equal.
FORMAT_NAMES = "coco, lvis, voc, yolo, openimages or sparsebox"
PROTOCOL_NAMES = "voc07, voc, coco, lvis or openimages"

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A dataset: a folder or annotation file in any format.")]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="The split to use.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="A new folder to write.")]
CopyImages = Annotated[bool, typer.Option("--copy-images", help="Copy the images too, to make the result portable.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Seed of every random choice.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def _option(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=help)]


_READING = {
    "images": _option(Path, "DIR", "Where the images are, if the layout does not say."),
    "incomplete": _option(str, "CLASSES", "Classes (a,b or all) that are unknown, not absent, where unboxed."),
    "partial": _option(str, "CLASSES", "Classes (a,b or all) of which only some instances in an image are boxed."),
    "labels": _option(Path, "FILE", "Open Images image-level labels."),
    "hierarchy": _option(Path, "FILE", "Open Images class hierarchy."),
    "names": _option(Path, "FILE", "Class names: one on each line, or the Open Images class CSV."),
    "voc_parts": Annotated[bool | None, typer.Option("--voc-parts", help="Read VOC's <part> boxes as classes.")],
    "box_format": _option(str, "xyxy|xywh", "Whether per-image text files give two corners, or a corner and a size."),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `load`. Those that the user sets arrive in its `**reading`."""
    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    shared = {name: kind for name, kind in _READING.items() if name not in signature.parameters}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in shared.items()
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(**{name: value for name, value in values.items() if name not in shared or value is not None})

    run.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return run


def print_json(document: Any) -> None:
    """Print a command's result for `--json`."""
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, the first to the left and the others to the right. Nothing is cut off."""
    from rich.cells import cell_len

    from sparsebox.console import printable

    lines = [[f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        print("  ".join([line[0] + gaps[0], *map(str.__add__, gaps[1:], line[1:])]).rstrip())
