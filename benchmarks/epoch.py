"""The memory of a loader and its workers over one epoch, for `data.py`."""

import multiprocessing
import re
import time
import warnings
from pathlib import Path

import torch

from sparsebox.training import DetectionDataset, DetectionLoader


class BoxObjects(DetectionDataset):
    """Also keeps a dict for each box, as pycocotools does. Reading one changes its reference count, and so its page."""

    def __init__(self, data):
        super().__init__(data)
        self.objects = [[{"bbox": box} for box in self.data.boxes_of(row).xyxy.tolist()] for row in range(len(self))]

    def __getitem__(self, index):
        return super().__getitem__(index)._replace(boxes=torch.tensor([box["bbox"] for box in self.objects[index]]))


def proportional_mib():
    """Return the memory of this process and its workers, with each shared page counted once."""
    processes = ["self", *(child.pid for child in multiprocessing.active_children())]
    reports = (Path(f"/proc/{process}/smaps_rollup").read_text() for process in processes)
    return round(sum(int(re.search(r"^Pss:\s*(\d+)", report, re.MULTILINE)[1]) for report in reports) / 1024)


def measure(folder, workers, kind):
    """Return the seconds of one epoch, and the MiB after its first twentieth, its half and its end."""
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores do not change memory
    context = "fork" if workers else None  # Linux's default, which a spawned process does not inherit
    loader = DetectionLoader(kind(folder), short_edge=(32, 32), num_workers=workers, multiprocessing_context=context)
    marks, memory, start = (len(loader) // 20, len(loader) // 2, len(loader) - 1), [], time.perf_counter()
    for step, _ in enumerate(loader):
        if step in marks:
            memory.append(proportional_mib())
    return time.perf_counter() - start, memory
