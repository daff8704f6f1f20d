"""Commands that score detections."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sparsebox.cli.options import Json, Seed, print_json, print_table, reads_data
from sparsebox.errors import InputError, listing

if TYPE_CHECKING:
    from sparsebox.evaluation import Errors, Scores

app = typer.Typer()

Protocol = Annotated[
    str | None, typer.Option(metavar="P", help="voc07, voc, coco, lvis or openimages. Default: the truth's own.")
]
ScoredSplit = Annotated[
    str | None, typer.Option(metavar="NAME", help="A split, or all. Default: that of the detections' images.")
]
Iou = Annotated[float | None, typer.Option(metavar="T", help="One IoU threshold, in place of the protocol's.")]
MinScore = Annotated[float | None, typer.Option(metavar="S", help="Count only detections above this score.")]
MaxDetections = Annotated[
    int | None, typer.Option(metavar="N", help="In place of the protocol's limit, such as COCO's 100.")
]
Score = Annotated[float, typer.Option(metavar="S", help="The score for precision, recall and errors.")]
Classes = Annotated[str | None, typer.Option(metavar="a,b", help="Also give the means over these classes.")]
Format = Annotated[str | None, typer.Option(metavar="NAME", help="The detections' format, if it is not recognised.")]
ModelNames = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The class list that the detections' numbers refer to.")
]
TrustIds = Annotated[
    bool, typer.Option("--trust-ids", help="Score even if the ids seem to mean other images or classes.")
]


@app.command()
@reads_data
def evaluate(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A dataset in any format.")],
    detections: Annotated[Path, typer.Argument(metavar="DETECTIONS", help="A file or folder of detections.")],
    protocol: Protocol = None,
    split: ScoredSplit = None,
    iou: Iou = None,
    min_score: MinScore = None,
    max_detections: MaxDetections = None,
    score: Score = 0.5,
    precision: Annotated[
        float | None, typer.Option(metavar="P", help="Find each class's score threshold for this precision.")
    ] = None,
    classes: Classes = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Give mAP as a function of the score threshold.")] = False,
    errors: Annotated[bool, typer.Option("--errors", help="Split the errors by kind, and list confusions.")] = False,
    bootstrap: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Give 95% intervals from N resamplings of the images.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="DETECTIONS", help="Give the difference from these, with a paired interval.")
    ] = None,
    seed: Seed = 0,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table of classes as CSV.")] = None,
    curves: Annotated[Path | None, typer.Option(metavar="FILE", help="Write precision-recall curves as CSV.")] = None,
    confusion: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the confusion matrix as CSV.")] = None,
    format: Format = None,
    model_names: ModelNames = None,
    trust_ids: TrustIds = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score detections against a dataset.

    \b
      sparsebox evaluate instances_val2017.json results.json
      sparsebox evaluate data found.json --split test --protocol voc --errors
      sparsebox evaluate data new.json --against old.json --classes helmet,vest
    """
    from sparsebox import evaluation
    from sparsebox.data.cells import write_sheet
    from sparsebox.evaluation.run import check_score, load_truth
    from sparsebox.evaluation.scores import plain
    from sparsebox.files import refuse_existing

    check_score(score, "--score")
    outputs = [path for path in (csv, curves, confusion) if path]
    for path in outputs:
        refuse_existing(path)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--csv, --curves and --confusion each need a file of their own.")
    dataset = load_truth(truth, split, reading)  # type: ignore[arg-type]
    options: dict[str, Any] = {"protocol": protocol, "iou": iou, "max_detections": max_detections}
    options |= {"min_score": min_score, "format": format, "model_names": model_names, "trust_ids": trust_ids}
    options |= {key: reading.get(key) for key in ("names", "box_format")}

    def scored(path: Path, split: str | None) -> "Scores":
        return evaluation.evaluate(dataset, path, split=split, **options)

    scores = scored(detections, split)
    other = scored(against, scores.split) if against else None
    document = scores.to_json(score, precision)

    def means(chosen: str | None) -> dict[str, Any]:
        found: dict[str, Any] = {"sweep": scores.sweep(chosen)} if sweep else {}
        if bootstrap:
            found["interval"] = scores.interval(chosen, score=score, samples=bootstrap, seed=seed)
        if other:
            found["difference"] = scores.difference(other, chosen, score=score, samples=bootstrap or 1000, seed=seed)
        return plain(found)

    if classes:
        document["subset"] = {"classes": classes, **scores.mean(classes), **means(classes)}
    document |= means(None)
    if errors:
        document["errors"] = scores.errors(score).to_json()
    if csv:
        table = document["table"]
        write_sheet(csv, [table[0] if table else ["class"], *(row.values() for row in table)])
    if curves:
        write_sheet(curves, _curve_rows(scores))
    if confusion:
        write_sheet(confusion, _confusion_rows(scores.errors(score)))
    if as_json:
        print_json(document)
    else:
        print_scores(document, precision)
    _warn(scores)


def _curve_rows(scores: "Scores") -> Iterator[tuple[object, ...]]:
    yield "class", "score", "precision", "recall"
    for name in scores.classes:
        yield from ((name, *point) for point in zip(*(column.tolist() for column in scores.curve(name)), strict=True))


def _confusion_rows(errors: "Errors") -> Iterator[tuple[object, ...]]:
    yield "truth \\ detected", *errors.names, "(nothing)"
    for name, row in zip([*errors.names, "(nothing)"], errors.confusion.tolist(), strict=True):
        yield name, *row


def _warn(scores: "Scores") -> None:
    from sparsebox.console import log

    if not scores.classes:
        log.warning("There is no score: the truth has no box to find. Crowds and difficult objects do not count.")
    if scores.over_limit:
        log.info("%s detections are over the protocol's limit. --max-detections raises it.", f"{scores.over_limit:,}")


def _percent(fraction: float | None, sign: str = "") -> str:
    return "-" if fraction is None else f"{100 * fraction:{sign}.1f}"


def _threshold(score: float | None) -> str:
    return "-" if score is None else f"{score:.3f}"


def print_scores(document: dict[str, Any], precision: float | None = None) -> None:
    """Print the document of `Scores.to_json`, with what the command added to it, in per cent."""
    from sparsebox.console import printable

    first, last, score = document["iou"][0], document["iou"][-1], document["score"]
    facts = [f"Protocol {document['protocol']}", f"IoU {first:g}" + f" to {last:g}" * (last != first)]
    facts += [f"split {printable(document['split'])}"] * bool(document["split"])
    facts += [] if document["min_score"] is None else [f"scores above {document['min_score']:g}"]
    print(", ".join(facts) + ": {images:,} images, {boxes:,} boxes, {detections:,} detections\n".format(**document))

    columns: dict[str, tuple[str, Any]] = {"class": ("class", str), "boxes": ("boxes", int), "ap": ("AP", _percent)}
    columns |= {"ap50": ("AP50", _percent)} if document["iou"] != [0.5] else {}
    columns |= {"precision": (f"precision@{score:g}", _percent), "recall": (f"recall@{score:g}", _percent)}
    columns |= {"best_f1": ("best F1", _percent), "best_f1_score": ("at score", _threshold)}
    if precision is not None:
        columns |= {"precise_score": (f"score for precision {precision:g}", _threshold)}
        columns |= {"precise_recall": ("its recall", _percent)}
    columns |= {"left_out": ("left out", int)} if any(row["left_out"] for row in document["table"]) else {}
    rows = [[show(row[key]) for key, (_, show) in columns.items()] for row in document["table"]]
    print_table([title for title, _ in columns.values()], rows)

    print()
    groups = {"all classes": document} | (
        {document["subset"]["classes"]: document["subset"]} if "subset" in document else {}
    )
    for name, group in groups.items():
        print(f"{printable(name)}: {_means(group, group.get('interval'), score)}")
        if "difference" in group:
            print(f"  minus the other detections: {_means(group, group['difference'], score, '+')}")
    rest = [f"{key} {_percent(value)}" for key, value in list(document["summary"].items())[2:]]
    if rest:
        print("  ".join(rest))
    if document["left_out"]:
        print(
            f"Left out: {document['left_out']:,} unmatched detections of classes that are unknown or partial in "
            "their image."
        )
    if names := document["never_absent"]:
        print(f"Never verified absent, so precision and AP are overestimates: {printable(listing(names))}.")
    if "sweep" in document:
        print()
        header = [f"{title} of {name}" for name in groups for title in ("mAP", "AP50")]
        points = zip(*(group["sweep"] for group in groups.values()), strict=True)
        rows = [
            [f"{at[0]['score']:.2f}", *(_percent(one[key]) for one in at for key in ("map", "ap50"))] for at in points
        ]
        print_table(["above score", *header], rows)
    if "errors" in document:
        _print_errors(document["errors"], score)


def _means(group: dict[str, Any], intervals: dict[str, Any] | None, score: float, sign: str = "") -> str:
    if intervals is None:
        return f"mAP {_percent(group['map'])}, AP50 {_percent(group['ap50'])}"
    parts = []
    for key, title in (("map", "mAP"), ("ap50", "AP50"), ("recall", f"recall@{score:g}")):
        value, low, high = (_percent(number, sign) for number in intervals[key].values())
        parts.append(f"{title} {value} ({low} to {high})")
    return ", ".join(parts) + ", with 95% intervals"


def _print_errors(errors: dict[str, Any], score: float) -> None:
    print()
    rows = [[name, *counts.values()] for name, counts in [*errors["classes"].items(), ("total", errors["total"])]]
    print_table([f"errors above {score:g}", *errors["total"]], rows)
    cells = [cell for cell in errors["confusion"] if None not in cell.values() and cell["truth"] != cell["detected"]]
    if cells:
        print()
        cells.sort(key=lambda cell: -cell["count"])
        print_table(["most confused", "detected as", "boxes"], [list(cell.values()) for cell in cells[:10]])
