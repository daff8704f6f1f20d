"""Fixed-shape RoIAlign and NMS, with Triton kernels on CUDA, and what depends on the hardware."""

from sparsebox.ops.nms import keep_mask
from sparsebox.ops.roi_align import Layout, bin_taps, gather, roi_align

__all__ = ["Layout", "bin_taps", "gather", "keep_mask", "roi_align"]
