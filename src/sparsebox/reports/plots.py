"""Line plots. They use no global state of matplotlib, and no screen."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from noto_cjk_sans_jp_regular import FONT_PATH

from sparsebox.console import printable

Sweep = list[dict[str, float]]


def plot_sweeps(panels: Mapping[str, Mapping[str, Sweep]], measure: str, file: Path) -> None:
    """Save a panel for each title, with a line of mAP over the score threshold for each model."""
    font_manager.fontManager.addfont(FONT_PATH)
    fonts = ["DejaVu Sans", font_manager.FontProperties(fname=FONT_PATH).get_name()]
    with rc_context({"font.family": fonts, "text.parse_math": False, "text.usetex": False}):
        figure = Figure((5 * len(panels), 3.8), dpi=130, layout="constrained")
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (title, sweeps) in zip(row, panels.items(), strict=True):
            lines = [
                axes.plot([point["score"] for point in sweep], [100 * point["map"] for point in sweep], ".-")[0]
                for sweep in sweeps.values()
            ]
            axes.set(title=printable(title), xlabel="score threshold", xlim=(0, 1))
            axes.grid(alpha=0.3)
            axes.legend(lines, map(printable, sweeps), frameon=False)
        row[0].set(ylabel=measure, ylim=(0, None))
        figure.savefig(file)
