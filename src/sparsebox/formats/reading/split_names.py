"""Which split the names of files and folders stand for."""

import re

from sparsebox.data.dataset import split_name

NO_SPLITS = "default"  # CVAT's name for the one file of data without splits
_SPLIT = re.compile(
    r"(?<![a-z])(?:(train)[-_]?(val)|(train|test)(?:ing)?|(minival|val)(?:id|idation|idate|idating)?)"
    r"(?:set|data|dataset|images?|imgs?|labels|annotations)?(?![a-z])"
)
_RARER_SPLIT = re.compile(r"(?:instances_|annotations_)?(dev|eval|evaluation|h[eo]ld[-_ ]?out)(?:\.json)?")
# What stands beside a split's name, and not beside a class's.
_FILLER = re.compile(r"instances|ann\w*|images?|labels?|data|set|obj|coco|bbox|json|csv|txt|[\W\d_]")


def split_in(*names: str) -> str | None:
    """Return the split that the last such name stands for: `instances_val2017` and `Valid` give `val`."""
    return split_and_name(*names)[0]


def split_and_name(*names: str) -> tuple[str | None, str]:
    """Return the split of a path, and the folder or file name that it comes from.

    Inside a split's own folder, names such as `train` and `test_tube` are those of classes.
    """
    split, source = None, ""
    for name in names:
        lower, inside = name.lower(), split_name(source) == split
        if found := _SPLIT.findall(lower):
            of_class = lower == "train" or _FILLER.sub("", _SPLIT.sub("", lower))
            if not (inside and split != "trainval" and of_class and not lower.endswith((".json", ".csv", ".tsv"))):
                split, source = "".join(found[-1]), name
        elif not split and (rarer := _RARER_SPLIT.fullmatch(lower)):
            split, source = rarer[1], name
    return split, source
