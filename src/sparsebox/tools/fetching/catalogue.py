"""Where the public datasets are.

VOC's addresses and sums are those in torchvision 0.29, and the Open Images addresses those in FiftyOne 1.22.
COCO publishes no sums; these are the ones that public loaders agree on. Open Images publishes none.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    """One download, with the splits that need it. One without splits is always needed."""

    url: str
    splits: tuple[str, ...] = ()
    md5: str = ""

    @property
    def name(self) -> str:
        """The last part of the address."""
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Entry:
    """One dataset.

    Attributes:
        keep: How the paths that we take from its archives begin. `{split}` stands for each chosen split.
        strip: How many folders its archives put above the dataset.
        images: The server of a dataset whose images are fetched one by one, as `SPLIT/ID.jpg`.
    """

    files: tuple[File, ...]
    keep: tuple[str, ...] = ()
    strip: int = 0
    images: str = ""


_VOC = "https://thor.robots.ox.ac.uk/pascal/VOC"
_VOC_FOLDERS = ("Annotations/", "JPEGImages/", "ImageSets/Main/")
_COCO = "http://images.cocodataset.org"  # its certificate is for another name, so the sums do the checking
_OPEN_IMAGES = "https://storage.googleapis.com/openimages"

CATALOGUE = {
    "voc2007": Entry(
        (
            File(f"{_VOC}/voc2007/VOCtrainval_06-Nov-2007.tar", ("train", "val"), "c52e279531787c972589f7e41ab4ae64"),
            File(f"{_VOC}/voc2007/VOCtest_06-Nov-2007.tar", ("test",), "b6e924de25625d8de591ea690078ad9f"),
        ),
        _VOC_FOLDERS,
        strip=2,
    ),
    "voc2012": Entry(
        (File(f"{_VOC}/voc2012/VOCtrainval_11-May-2012.tar", ("train", "val"), "6cd6e144f989b92b3379bac3b3de84fd"),),
        _VOC_FOLDERS,
        strip=2,
    ),
    "coco2017": Entry(
        (
            File(f"{_COCO}/annotations/annotations_trainval2017.zip", (), "f4bbac642086de4f52a3fdda2de5fa2c"),
            File(f"{_COCO}/zips/train2017.zip", ("train",), "cced6f7f71b7629ddf16f17bbcfab6b2"),
            File(f"{_COCO}/zips/val2017.zip", ("val",), "442b8da7639aecaf257c1dceb8ba8c80"),
        ),
        ("annotations/instances_{split}2017.json", "{split}2017/"),
    ),
    "openimages": Entry(
        (
            File(f"{_OPEN_IMAGES}/v5/class-descriptions-boxable.csv"),
            File(f"{_OPEN_IMAGES}/2018_04/bbox_labels_600_hierarchy.json"),
            File(f"{_OPEN_IMAGES}/v6/oidv6-train-annotations-bbox.csv", ("train",)),
            File(f"{_OPEN_IMAGES}/v5/train-annotations-human-imagelabels-boxable.csv", ("train",)),
            File(f"{_OPEN_IMAGES}/v5/validation-annotations-bbox.csv", ("val",)),
            File(f"{_OPEN_IMAGES}/v5/validation-annotations-human-imagelabels-boxable.csv", ("val",)),
            File(f"{_OPEN_IMAGES}/v5/test-annotations-bbox.csv", ("test",)),
            File(f"{_OPEN_IMAGES}/v5/test-annotations-human-imagelabels-boxable.csv", ("test",)),
        ),
        images="https://open-images-dataset.s3.amazonaws.com",
    ),
}
