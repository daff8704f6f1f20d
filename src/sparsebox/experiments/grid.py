"""The YAML file that describes an experiment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from sparsebox.data.load import Reading
from sparsebox.errors import InputError, listing
from sparsebox.files import PathLike, read_yaml
from sparsebox.training.settings import Settings, layered, normalised
from sparsebox.typed import NOTHING, Typed, spelled, within

BUILT_IN = Path(__file__).with_name("grids")
_PATHS = ("data", "images", "labels", "hierarchy", "names")


@dataclass(frozen=True)
class Grid(Typed):
    """docs/experiments.md describes each field."""

    methods: Any = None  # each row's name, and its settings
    alphas: tuple[float, ...] = within((0.0,), 0, 1)
    seeds: tuple[int, ...] = within((0,), 0, 2**32 - 1)
    settings: Any = field(default_factory=dict)

    data: str | None = None
    split: str | None = None
    classes: tuple[str, ...] | None = None
    thin: tuple[str, ...] | None = None
    per_box: bool = False

    score_on: str | None = None
    protocol: str | None = None
    report: tuple[str, ...] | None = None
    against: str | None = None
    bootstrap: int = within(1000, 2)

    images: str | None = None
    incomplete: tuple[str, ...] | None = None
    partial: tuple[str, ...] | None = None
    labels: str | None = None
    hierarchy: str | None = None
    names: str | None = None
    voc_parts: bool | None = None
    box_format: str | None = None

    def reading(self) -> Reading:
        """Return the options of `load` that are set."""
        values = {name: getattr(self, name) for name in Reading.__annotations__}
        return cast(Reading, {name: value for name, value in values.items() if value is not None})

    def settings_of(self, row: str | None, flags: Mapping[str, Any]) -> Settings:
        """Return a row's settings, or the plain baseline's: the shared ones, then the flags, then its own."""
        return layered([self.settings, flags, {"method": "baseline"} if row is None else self.methods[row]])


def find_grid(grid: PathLike) -> Path:
    """Return the file of a built-in grid's name, or else the path."""
    built_in = {file.stem: file for file in sorted(BUILT_IN.glob("*.yaml"))}
    if Path(grid).is_file():
        return Path(grid)
    if str(grid) not in built_in:
        raise InputError(f"There is no grid {grid}. Give a YAML file, or one of: {listing(built_in)}.")
    return built_in[str(grid)]


def read_grid(file: Path, given: Mapping[str, Any]) -> Grid:
    """Read a grid, whose paths start at its folder. `given` replaces its fields."""
    values = read_yaml(file)
    try:
        values = spelled(_mapping(values, "A grid", "methods: [baseline, pseudo-label]"))
        values |= {name: str(file.parent / str(values[name])) for name in _PATHS if values.get(name)}
        values["settings"] = _settings(values.get("settings"), file.parent, "settings")
        rows = values.get("methods")
        if isinstance(rows, str | list):
            rows = dict.fromkeys(map(str.strip, rows.split(",") if isinstance(rows, str) else map(str, rows)))
        values["methods"] = {
            name: _settings({"method": name} | spelled(_mapping(own, name)), file.parent, name)
            for name, own in _mapping(rows, "`methods`", "baseline: {}").items()
        }
        if not values["methods"]:
            raise InputError("it lists no methods. Add a line such as `methods: [baseline, pseudo-label]`.")
        return Grid.of(values | dict(given))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _settings(values: Any, folder: Path, name: str) -> dict[str, Any]:
    values = _mapping(values, f"`{name}`")
    try:
        values = normalised(values, folder)
        Settings.of(values)
    except InputError as error:
        raise InputError(f"under `{name}`: {error}") from None
    if "seed" in values:
        raise InputError(f"under `{name}`: list the seeds at the top, as `seeds: [0, 1]`.")
    return values


def _mapping(values: Any, what: str, example: str = "epochs: 10") -> dict[str, Any]:
    if str(values).lower() in NOTHING:
        return {}
    if not isinstance(values, dict):
        raise InputError(f"{what} must hold lines such as `{example}`.")
    return values
