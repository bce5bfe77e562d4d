"""A ResNet (He et al., 2015) as torchvision lays it out. Its depth and widths are read off its weights."""

import math
from itertools import count, takewhile

from robot_bridge.checkpoints.graph import Graph

STAGES = (1, 2, 3, 4)
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


def feature_map_size(pixels: int, dilated: bool) -> int:
    """The cells along a side of `pixels`. It is halved five times, or four if the last stage is `dilated`."""
    return math.ceil(pixels / (16 if dilated else 32))


def feature_map(graph: Graph, name: str, picture: str, dilated: bool) -> str:
    """The last stage's output for a normalised `picture` (1, 3, height, width). `name` starts the weights' names."""
    value = graph.add("Relu", _convolved(graph, f"{name}.conv1", f"{name}.bn1", picture, stride=2))
    value = graph.add("MaxPool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in STAGES:
        dilates = dilated and stage == STAGES[-1]
        stride = 1 if stage == STAGES[0] or dilates else 2
        value = _block(graph, f"{name}.layer{stage}.0", value, stride, dilation=1)
        later = (f"{name}.layer{stage}.{index}" for index in count(1))
        for block in takewhile(lambda block: graph.has(f"{block}.conv1.weight"), later):
            value = _block(graph, block, value, stride=1, dilation=2 if dilates else 1)
    return value


def _block(graph: Graph, name: str, value: str, stride: int, dilation: int) -> str:
    """A basic block has two convolutions, and strides in the first. A bottleneck has three, and does in the second."""
    last = 3 if graph.has(f"{name}.conv3.weight") else 2
    result = value
    for index in range(1, last + 1):
        spacing = (stride, dilation) if index == last - 1 else (1, 1)
        result = _convolved(graph, f"{name}.conv{index}", f"{name}.bn{index}", result, *spacing)
        if index < last:
            result = graph.add("Relu", result)
    if graph.has(f"{name}.downsample.0.weight"):
        value = _convolved(graph, f"{name}.downsample.0", f"{name}.downsample.1", value, stride)
    return graph.add("Relu", graph.add("Add", result, value))


def _convolved(graph: Graph, convolution: str, norm: str, value: str, stride: int, dilation: int = 1) -> str:
    kernel = f"{convolution}.weight"
    padding = dilation * (max(graph.values(kernel).shape[-1:], default=1) // 2)
    spacing = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [padding] * 4}
    value = graph.add("Conv", value, graph.weight(kernel), **spacing)
    return graph.add("BatchNormalization", value, *(graph.weight(f"{norm}.{part}") for part in NORM_PARTS))
