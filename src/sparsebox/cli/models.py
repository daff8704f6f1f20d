"""Commands that need a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sparsebox.cli.options import FORMAT_NAMES, CopyImages, Data, Split, reads_data
from sparsebox.errors import InputError
from sparsebox.typed import spelled

app = typer.Typer()

Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that train wrote, or its model.safetensors.")]
With = Annotated[
    list[Path] | None,
    typer.Option("--with", metavar="RUN", help="Add this run to make an ensemble. Repeat it for more runs."),
]
MaxDetections = Annotated[
    int | None, typer.Option(metavar="N", help="Maximum detections per image. Default: the model's limit, usually 100.")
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
Devices = Annotated[int, typer.Option(metavar="N", help="The number of GPUs to use, with one process on each.")]
Format = Annotated[
    str | None, typer.Option(metavar="NAME", help="The output format. Default: chosen from the name of --out.")
]
Ancestors = Annotated[
    bool | None,
    typer.Option(
        help="Repeat each detection for its parent classes. Default: on for an Open Images submission.",
        show_default=False,
    ),
]
Parts = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Which classes are parts of which: a YAML file with lines like `person: [helmet, vest]`, "
        "or open-images for the paper's list.",
    ),
]
MoreSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Change any training setting, such as learning_rate=0.001. Can be repeated."
    ),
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
    val: Annotated[
        Path | None, typer.Option(metavar="DATA", help="The validation dataset. Default: the val split of DATA.")
    ] = None,
    val_complete: Annotated[
        str | None,
        typer.Option(
            metavar="CLASSES",
            help="Classes (a,b or all) that are fully labelled in the validation images. "
            "Otherwise --incomplete and --partial apply there too.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="How to handle missing labels: auto (the default), baseline, part-aware, federated, pseudo-label, "
            "soft-sampling, oracle-ignore or oracle-positive. Join names with commas to combine them.",
        ),
    ] = None,
    parts: Parts = None,
    teacher: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN_OR_FILE",
            help="For --method pseudo-label: the run or detection file that gives the pseudo labels. "
            "Default: train a teacher first.",
        ),
    ] = None,
    from_run: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="RUN", help="Fine-tune this model. It keeps its classes and learns the new ones in DATA."
        ),
    ] = None,
    classes: Annotated[str | None, typer.Option(metavar="A,B", help="Train on these classes only.")] = None,
    rarest: Annotated[int | None, typer.Option(metavar="N", help="Train on the N rarest classes only.")] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The recipe: base (the default on a CPU), base-short, large (the default on a GPU), the lighter small "
            "and standard, paper-coco, paper-oid or competition.",
        ),
    ] = None,
    settings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A YAML file of settings, which override the preset.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="The number of epochs. Default: set by the preset.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="The number of training steps, instead of --epochs.")
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="N", help="A time limit: train for as many steps as fit."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="Images per step, over all GPUs together.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="The backbone: the name of a timm model, such as resnet50.")
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="The backbone's weights: imagenet (downloaded), random, or a file or folder to train offline.",
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The random seed. Default: 0.")] = None,
    device: Device = None,
    devices: Devices = 1,
    precision: Precision = None,
    more: MoreSettings = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue an interrupted run from its last checkpoint.")
    ] = False,
    **reading: Any,
) -> None:
    """Train an object detector.

    If some objects have no box, name their classes with --incomplete or --partial. Ctrl-C saves a checkpoint and stops.

    \b
    Examples:
      sparsebox train my-data --out runs/first
      sparsebox train my-data --incomplete helmet --out runs/second
      sparsebox train vests --from runs/first --out runs/with-vests
    """
    from sparsebox.training.train import train

    flags: dict[str, Any] = {
        "method": method,
        "parts": parts,
        "preset": preset,
        "epochs": epochs,
        "steps": steps,
        "seed": seed,
    }
    flags |= {"batch_size": batch_size, "backbone": backbone, "weights": weights, "device": device}
    flags |= {"classes": classes, "rarest": rarest, "minutes": minutes}
    given = chosen_settings(more, **flags, precision=precision, teacher=teacher, from_run=from_run)
    given["val_complete"] = val_complete
    train(data, out, split=split, val=val, settings=settings, resume=resume, devices=devices, **given, **reading)


@app.command()
@reads_data
def predict(
    run: Run,
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA_OR_IMAGES", help="A dataset, or image files and folders of images.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A new file for the detections; .json gives COCO results. With --to, a new folder."
        ),
    ] = None,
    split: Split = None,
    format: Format = None,
    to: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help=f"Write the detections as a labelled dataset: {FORMAT_NAMES}."),
    ] = None,
    copy_images: CopyImages = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the detections, and save the pictures in this new folder.")
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(
            metavar="S",
            help="The confidence threshold. Default: 0.001; for --to and --draw, each class's own threshold.",
        ),
    ] = None,
    others: With = None,
    tta: Annotated[
        bool, typer.Option("--tta", help="Use test-time augmentation: a flip and three scales. About six times slower.")
    ] = False,
    flip: Annotated[
        bool | None,
        typer.Option(help="Test-time augmentation: also predict on the mirrored image.", show_default=False),
    ] = None,
    scales: Annotated[
        str | None, typer.Option(metavar="A,B", help="Test-time augmentation: predict at these scales, such as 1,1.5.")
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
    options |= {"split": split, "format": format, "min_score": min_score, "max_detections": max_detections}
    predict([run, *others] if others else run, data, out, **options)
