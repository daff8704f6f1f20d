"""The protocols, each a small description of what the one matcher should do. To add one, add a row to `PROTOCOLS`."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from sparsebox.data import Dataset
from sparsebox.errors import InputError, unknown

NO_LIMIT = 2**31 - 1


class Role(IntEnum):
    """What a true box does in matching. From `REGION` on, overlap is the share of the detection that lies inside."""

    ORDINARY = 0
    SPARE = 1  # not counted; excuses one detection
    DIFFICULT = 2  # not counted; excuses any number
    REGION = 3  # not counted; excuses any number that lie inside
    GROUP = 4  # counted; the best detection inside is a hit, and the others are excused


@dataclass(frozen=True)
class Protocol:
    """The rules of one benchmark.

    Attributes:
        roles: The role that each flag of `Boxes` gives. A later flag outranks an earlier one.
        thresholds: The overlaps that AP is averaged over. Curves, precision and recall use the first.
        recall_points: Where precision is sampled. Without any, AP is the area under the whole curve.
        areas: Ranges of box area, both ends included. The first is "all", and any others are small, medium and large.
        fallback: Whether a detection whose best box is taken tries the next best. Equal overlaps then go to
            the last box in the file rather than the first, and equal scores to the lowest image id.
        margin: Added to every width and height: 1 where pixel coordinates are inclusive.
        cell_limit: The most detections that count for one class in one image.
        image_limit: The most that count in one image, over all classes.
        recall_limits: The limits at which average recall is reported.
        drops_empty: Whether detections without area are left out, rather than being false positives.
        score_floor: Detections count only above this score.
        by_frequency: Whether AP is also reported for rare, common and frequent classes, where the truth marks them.
        skips_other_images: Whether detections may cover any number of images that the truth lacks.
    """

    name: str
    roles: tuple[tuple[str, Role], ...]
    thresholds: tuple[float, ...] = (0.5,)
    recall_points: tuple[float, ...] = ()
    areas: tuple[tuple[float, float], ...] = ((-np.inf, np.inf),)
    fallback: bool = False
    margin: float = 0.0
    cell_limit: int = NO_LIMIT
    image_limit: int | None = None
    recall_limits: tuple[int, ...] = ()
    drops_empty: bool = False
    score_floor: float = -np.inf
    by_frequency: bool = False
    skips_other_images: bool = False

    def __post_init__(self) -> None:
        assert len({*self.thresholds, 0.5}) * len(self.areas) <= 64, "the matcher has one bit for each pair of these"


# The grids are the references' own floats: 0.30000000000000004 in place of 0.3 moves a score.
_VOC = Protocol("voc", (("difficult", Role.DIFFICULT), ("ignore", Role.REGION), ("crowd", Role.REGION)), margin=1.0)
_COCO = Protocol(
    "coco",
    (("crowd", Role.REGION),),
    thresholds=tuple(np.linspace(0.5, 0.95, 10).tolist()),
    recall_points=tuple(np.linspace(0, 1, 101).tolist()),
    areas=((0.0, 1e10), (0.0, 32.0**2), (32.0**2, 96.0**2), (96.0**2, 1e10)),
    fallback=True,
    cell_limit=100,
    recall_limits=(1, 10, 100),
)
_LVIS = replace(
    _COCO,
    name="lvis",
    roles=(("ignore", Role.SPARE),),
    cell_limit=300,
    image_limit=300,
    recall_limits=(300,),
    drops_empty=True,
    by_frequency=True,
)
_OPEN_IMAGES = Protocol(
    "openimages",
    (("crowd", Role.GROUP),),
    cell_limit=10_000,
    drops_empty=True,
    score_floor=-10.0,
    skips_other_images=True,
)
# A protocol that has a dataset format's name is the default for that format.
PROTOCOLS = {
    "voc07": replace(_VOC, name="voc07", recall_points=tuple(np.arange(0, 1.1, 0.1).tolist())),
    "voc": _VOC,
    "coco": _COCO,
    "lvis": _LVIS,
    "openimages": _OPEN_IMAGES,
}


def default_protocol(truth: Dataset) -> str:
    """Return the protocol of the truth's own format, and `coco` for a format without one or for a mixture."""
    formats = {source.format for source in truth.sources}
    return formats.pop() if len(formats) == 1 and formats <= PROTOCOLS.keys() else "coco"


def choose_protocol(name: str, iou: float | None = None, max_detections: int | None = None) -> Protocol:
    """Return a protocol by name, with the user's changes to it."""
    if name.lower() not in PROTOCOLS:
        raise InputError(unknown("protocol", name, PROTOCOLS))
    protocol = PROTOCOLS[name.lower()]
    if iou is not None:
        if not 0 < iou <= 1:
            raise InputError(f"--iou is {iou:g}. Give a fraction above 0 and at most 1, such as 0.5.")
        protocol = replace(protocol, thresholds=(float(iou),))
    if max_detections is not None:
        if max_detections < 1:
            raise InputError(f"--max-detections is {max_detections}. Give 1 or more.")
        limit = min(max_detections, NO_LIMIT)
        lower = [cut for cut in protocol.recall_limits[:-1] if cut < limit]
        protocol = replace(
            protocol,
            cell_limit=limit,
            image_limit=protocol.image_limit and limit,
            recall_limits=protocol.recall_limits and (*lower, limit),
        )
    return protocol
