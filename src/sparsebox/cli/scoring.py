"""Commands that score detections."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sparsebox.cli.options import PROTOCOL_NAMES, Json, Seed, print_json, reads_data
from sparsebox.errors import InputError

if TYPE_CHECKING:
    from sparsebox.evaluation import Errors, Scores

app = typer.Typer()

Protocol = Annotated[
    str | None, typer.Option(metavar="P", help=f"{PROTOCOL_NAMES}. Default: chosen from the ground truth's format.")
]
ScoredSplit = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The split to evaluate, or all. Default: the split that has the detections' images."
    ),
]
Iou = Annotated[float | None, typer.Option(metavar="T", help="The IoU threshold. Default: set by the protocol.")]
MinScore = Annotated[
    float | None, typer.Option(metavar="S", help="Drop the detections below this confidence first. This lowers mAP.")
]
MaxDetections = Annotated[
    int | None,
    typer.Option(metavar="N", help="The limit on detections. Default: set by the protocol, such as 100 for coco."),
]
Score = Annotated[float, typer.Option(metavar="S", help="The confidence threshold for precision, recall and errors.")]
Classes = Annotated[str | None, typer.Option(metavar="a,b", help="Also report mAP over these classes only.")]
Format = Annotated[
    str | None, typer.Option(metavar="NAME", help="The format of the detections, if it is not recognised.")
]
ModelNames = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The model's class names, if the detections have only class numbers."),
]
TrustIds = Annotated[bool, typer.Option("--trust-ids", help="Evaluate even if the image ids or class ids look wrong.")]


@app.command()
@reads_data
def evaluate(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="The ground truth: a dataset in any format.")],
    detections: Annotated[Path, typer.Argument(metavar="DETECTIONS", help="A file or folder of detections.")],
    protocol: Protocol = None,
    split: ScoredSplit = None,
    iou: Iou = None,
    min_score: MinScore = None,
    max_detections: MaxDetections = None,
    score: Score = 0.5,
    precision: Annotated[
        float | None,
        typer.Option(metavar="P", help="For each class, find the confidence threshold that gives this precision."),
    ] = None,
    classes: Classes = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Report mAP at each confidence threshold.")] = False,
    errors: Annotated[
        bool, typer.Option("--errors", help="Count false positives by kind, missed objects, and confused classes.")
    ] = False,
    bootstrap: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Report 95% confidence intervals from N bootstrap samples.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="DETECTIONS", help="Compare with another model's detections, with a confidence interval."),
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
    """Compute mAP, precision and recall against the ground truth.

    \b
    Examples:
      sparsebox evaluate instances_val2017.json results.json
      sparsebox evaluate data found.json --split test --protocol voc --errors
      sparsebox evaluate data new.json --against old.json --classes helmet,vest
    """
    from sparsebox import evaluation
    from sparsebox.cli.score_summary import print_scores
    from sparsebox.evaluation.notes import conditions, never_absent_note, unjudged_note
    from sparsebox.evaluation.scores import plain
    from sparsebox.evaluation.scoring import check_score, load_truth
    from sparsebox.files import refuse_existing
    from sparsebox.formats.spreadsheets import write_sheet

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
    notes = [unjudged_note(scores, score)]
    if other:
        document["against"] = other.unjudged_figures(score)
        notes += [f"Of the other detections, {note}"] if (note := unjudged_note(other, score)) else []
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
        print_scores(document, conditions(scores), filter(None, [*notes, never_absent_note(scores)]), precision)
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
    from sparsebox.evaluation.notes import NO_SCORE

    if not scores.classes:
        log.warning(NO_SCORE)
    if scores.over_limit:
        log.info("%s detections are over the protocol's limit. --max-detections raises it.", f"{scores.over_limit:,}")
