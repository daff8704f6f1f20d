"""An experiment's results as tables of text."""

import re
from collections import Counter
from typing import Any

from sparsebox.console import printable
from sparsebox.errors import listing, percent

METRICS = ("map", "ap50", "confident_ap50", "precision", "recall")

Table = list[list[str]]


def tables(results: dict[str, Any]) -> list[Table]:
    """Return the table of methods, and for each alpha those of its classes. Headers come first."""
    score, rows = results["score"], results["rows"]
    figures = ["AP", "AP50", f"AP50 above {score}", "precision", "recall"]
    main = [["method", "alpha", "seeds", *figures, "AP gain", "recall gain", "recovered"], *map(_line, rows)]
    result = [main if _recovers(results) else [line[:-1] for line in main]]
    if results["classes"]:
        for alpha in dict.fromkeys(row["alpha"] for row in rows):
            at_alpha = [row for row in rows if row["alpha"] == alpha]
            lines = [
                [name, *(percent(row["classes"][name]["ap50"]) for row in at_alpha)] for name in at_alpha[0]["classes"]
            ]
            result.append([[f"AP50 at alpha {alpha:g}", *(row["method"] for row in at_alpha)], *lines])
    return result + _unjudged(rows, score)


def _unjudged(rows: list[dict[str, Any]], score: float) -> list[Table]:
    """Return, for each alpha that has any, the confident detections that the truth could not judge, over all seeds."""
    result = []
    for alpha in dict.fromkeys(row["alpha"] for row in rows):
        runs = {row["method"]: row["runs"] for row in rows if row["alpha"] == alpha}
        counts = {method: _counts(seeds) for method, seeds in runs.items()}
        if not (names := dict.fromkeys(name for count in counts.values() for name in count)):
            continue
        lines = [[name, *(f"{count[name]:,}" for count in counts.values())] for name in names]
        totals = (f"{counts[key].total():,} of {sum(run['confident'] for run in runs[key]):,}" for key in runs)
        strict = (percent(sum(run["strict_map"] for run in seeds) / len(seeds)) for seeds in runs.values())
        header = [f"Unjudged above {score} at alpha {alpha:g}", *runs]
        result.append([header, *lines, ["(all classes)", *totals], ["(strict AP)", *strict]])
    return result


def _counts(runs: list[dict[str, Any]]) -> Counter[str]:
    counts = Counter[str]()
    for run in runs:
        counts.update({name: entry["unjudged"] for name, entry in run.get("unjudged", {}).items()})
    return counts


def _mostly_unjudged(results: dict[str, Any]) -> str:
    methods = dict.fromkeys(
        row["method"]
        for row in results["rows"]
        if 2 * _counts(row["runs"]).total() > sum(run.get("confident", 0) for run in row["runs"])
    )
    if not methods:
        return ""
    return (
        f" Most confident detections of {listing(methods)} went unjudged, so AP and precision may be far too high. "
        "Compare by strict AP, which counts them as wrong."
    )


def caption(results: dict[str, Any]) -> str:
    """Say what the figures are."""
    classes = f"{len(results['classes'])} reported classes" if results["classes"] else "all classes"
    text = (
        f"Percent, under the {results['protocol']} protocol, for {classes} in {results['truth']['images']:,} images: "
        f"the mean and standard deviation over seeds. Precision and recall count scores above {results['score']}. "
        f"Gains are over {results['against']}, with paired 95% intervals from resampling the images."
    )
    if _recovers(results):
        text += " Recovered is the share of the baseline's lost AP that a method wins back."
    return text + _mostly_unjudged(results)


def _recovers(results: dict[str, Any]) -> bool:
    return any(row["recovered"] is not None for row in results["rows"])


def markdown(results: dict[str, Any]) -> str:
    """Return the tables and their caption as Markdown, in which names stay text."""
    blocks = []
    for header, *lines in tables(results):
        cells = [[*map(_escaped, header)], ["---", *["--:"] * len(header[1:])]]
        cells += [[_escaped(line[0]), *line[1:]] for line in lines]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in cells))
    return "\n\n".join([*blocks, _escaped(caption(results))]) + "\n"


def _line(row: dict[str, Any]) -> list[str]:
    means = [" ± ".join(percent(value) for value in row[metric].values() if value is not None) for metric in METRICS]
    gains = [_gain(row["difference"][metric]) if row["difference"] else "" for metric in ("map", "recall")]
    recovered = "" if row["recovered"] is None else f"{row['recovered']:.0%}"
    return [row["method"], f"{row['alpha']:g}", str(len(row["runs"])), *means, *gains, recovered]


def _gain(interval: dict[str, float | None]) -> str:
    return "{} ({} to {})".format(*(percent(value, "+z", "?") for value in interval.values()))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&!~$]", r"\\\g<0>", printable(text))
