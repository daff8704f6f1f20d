"""Commands that need a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sparsebox.cli.options import FORMAT_NAMES, CopyImages, Data, Split, reads_data
from sparsebox.errors import InputError
from sparsebox.typed import spelled

app = typer.Typer()

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, or its model.safetensors.")]
MaxDetections = Annotated[
    int | None, typer.Option(metavar="N", help="The most for one image. Default: the model's, at least 100.")
]
Device = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="cpu, cuda or cuda:N. Default: a GPU if there is one.", show_default=False),
]
Precision = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="float32, bfloat16 or float16. Default: chosen from the hardware.", show_default=False
    ),
]
Devices = Annotated[int, typer.Option(metavar="N", help="Work in this many processes, one for each GPU.")]
Format = Annotated[str | None, typer.Option(metavar="NAME", help="The format, where FILE's name does not say.")]
Ancestors = Annotated[
    bool | None, typer.Option(help="Add each class's ancestors. Default: for a submission.", show_default=False)
]
Parts = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="YAML lines like `person: [helmet, vest]`, or open-images for the paper's map."),
]
MoreSettings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting. May be repeated.")
]


def chosen_settings(more: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Return the settings of `--set`, and those of the flags that were given."""
    from sparsebox.training.settings import Settings

    pairs = [text.partition("=") for text in more or []]
    for name, equals, _ in pairs:
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as rois=256, but got {name!r}.")
    others = spelled({name: value for name, _, value in pairs})
    Settings.check_names(others)
    return others | {name: value for name, value in flags.items() if value is not None}


@app.command()
@reads_data
def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new folder for the model, its settings and its logs.")],
    split: Split = None,
    val: Annotated[Path | None, typer.Option(metavar="DATA", help="Validate on this. Default: the val split.")] = None,
    val_complete: Annotated[
        str | None,
        typer.Option(metavar="CLASSES", help="Classes (a,b or all) whose declared gaps do not hold in validation."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="auto (the default), baseline, part-aware, federated, pseudo-label, soft-sampling, oracle-ignore "
            "or oracle-positive. Join names with commas to combine them.",
        ),
    ] = None,
    parts: Parts = None,
    teacher: Annotated[
        Path | None,
        typer.Option(metavar="RUN_OR_FILE", help="For pseudo-label: a run, or detections. Default: trained first."),
    ] = None,
    from_run: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="RUN", help="Start from this model. It keeps its classes, and gains the data's."
        ),
    ] = None,
    classes: Annotated[str | None, typer.Option(metavar="A,B", help="Learn only these classes: an expert.")] = None,
    rarest: Annotated[int | None, typer.Option(metavar="N", help="Learn only the N rarest classes.")] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="small (the default on a CPU), standard (on a GPU), paper-coco, paper-oid or competition.",
        ),
    ] = None,
    settings: Annotated[Path | None, typer.Option(metavar="FILE", help="YAML settings, over the preset.")] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="Passes over the images.")] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Steps to train, in place of epochs.")] = None,
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="Images in a step.")] = None,
    backbone: Annotated[str | None, typer.Option(metavar="NAME", help="A timm model.")] = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The backbone's weights: imagenet (downloaded), random or a file."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Seed of every random choice. Default: 0.")] = None,
    device: Device = None,
    devices: Devices = 1,
    precision: Precision = None,
    more: MoreSettings = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run from its checkpoint.")] = False,
    **reading: Any,
) -> None:
    """Train a detector.

    Example: sparsebox train my-data --out runs/first
    """
    from sparsebox.training.train import train

    flags = {"method": method, "parts": parts, "preset": preset, "epochs": epochs, "steps": steps, "seed": seed}
    flags |= {"batch_size": batch_size, "backbone": backbone, "weights": weights, "device": device}
    flags |= {"classes": classes, "rarest": rarest}
    given = chosen_settings(more, **flags, precision=precision, teacher=teacher, from_run=from_run)
    given["val_complete"] = val_complete
    train(data, out, split=split, val=val, settings=settings, resume=resume, devices=devices, **given, **reading)


@app.command()
@reads_data
def predict(
    run: Run,
    data: Annotated[list[Path], typer.Argument(metavar="DATA_OR_IMAGES", help="A dataset, or images and folders.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file; .json is COCO results. With --to, a new folder.")
    ] = None,
    split: Split = None,
    format: Format = None,
    to: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help=f"Write --out as labels: {FORMAT_NAMES}."),
    ] = None,
    copy_images: CopyImages = False,
    draw: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder for pictures.")] = None,
    min_score: Annotated[
        float | None,
        typer.Option(
            metavar="S",
            help="Leave out weaker detections. Default: 0.001, and each class's threshold for --to and --draw.",
        ),
    ] = None,
    tta: Annotated[bool, typer.Option("--tta", help="Fuse the detections of flips and three scales.")] = False,
    flip: Annotated[bool | None, typer.Option(help="Look at the mirror image too.", show_default=False)] = None,
    scales: Annotated[
        str | None, typer.Option(metavar="A,B", help="Look at these multiples of the usual size.")
    ] = None,
    ancestors: Ancestors = None,
    max_detections: MaxDetections = None,
    device: Device = "auto",
    devices: Devices = 1,
    precision: Precision = "auto",
    **reading: Any,
) -> None:
    """Detect objects in images, folders or a dataset.

    \b
    Examples:
      sparsebox predict runs/first my-data --split test --out found.json
      sparsebox predict runs/first photos --draw pictures
      sparsebox predict runs/first photos --to yolo --out labelled
    """
    if out is None and draw is None:
        raise InputError("Say where the results go: give --out FILE, --draw DIR or both.")
    from sparsebox.inference.predict import predict

    options: dict[str, Any] = {"device": device, "devices": devices, "precision": precision, **reading}
    options |= {"to": to, "copy_images": copy_images, "draw": draw, "ancestors": ancestors}
    options |= {"tta": tta, "flip": flip, "scales": scales}
    predict(run, data, out, split=split, format=format, min_score=min_score, max_detections=max_detections, **options)
