"""An ONNX file under onnxruntime, on one thread."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from robot_bridge.errors import InputError
from robot_bridge.types import StrPath

MAX_NETWORK_BYTES = 2**30
EXTERNAL_WEIGHTS = b"location"  # The key under which a tensor names the file that holds it.
DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
DTYPES |= {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(uint8)": np.uint8}  # type: ignore[dict-item]
ACTION_NAMES = ("actions", "action", "continuous_actions")
MEAN_NAMES = ("mu", "mus", "mean", "mean_actions", "action_mean")


class Tensor(NamedTuple):
    """One of a network's inputs or outputs. Its `shape` has None where the file leaves a size open."""

    name: str
    shape: tuple[int | None, ...]
    dtype: Any

    @property
    def size(self) -> int | None:
        """Values for one robot; None if the file leaves more than the batch open."""
        left_open = self.shape.count(None)
        if not self.shape or left_open > 1 or (left_open and None not in self.shape[:-1]):
            return None
        return math.prod(size or 1 for size in self.shape)

    def __str__(self) -> str:
        return f"{self.name} [{', '.join(str(size or '?') for size in self.shape)}]"


class Network:
    """An ONNX model that is ready to run.

    Args:
        model: A file, which may keep its weights in another beside it, or a whole model's bytes.

    Attributes:
        inputs: Its inputs by name; `outputs` likewise.
        metadata: The texts that its exporter put into it.
    """

    def __init__(self, model: StrPath | bytes) -> None:
        self.model = model if isinstance(model, bytes) else Path(model)
        self.session = open_session(self.model)
        self.inputs = {entry.name: _tensor(entry) for entry in self.session.get_inputs()}
        self.outputs = {entry.name: _tensor(entry) for entry in self.session.get_outputs()}
        self.metadata: dict[str, str] = dict(self.session.get_modelmeta().custom_metadata_map)
        self.batched: dict[tuple[str, ...], Any] = {}  # Sessions that take a batch, by the outputs that they give.
        self.run_options = onnxruntime.RunOptions()
        self.run_options.log_severity_level = 4

    def cancel(self) -> None:
        """From any thread, end the inference in progress. Later ones fail too, until a controller is reset."""
        self.run_options.terminate = True

    def detached(self) -> "Network":
        """A copy that outlives its files. It holds the weights twice, which a robot's computer has no room for."""
        return Network(self._whole())

    def __reduce__(self) -> tuple[type["Network"], tuple[bytes]]:
        """A worker on another machine gets the weights, not their path."""
        return Network, (self._whole(),)

    def _whole(self) -> bytes:
        if isinstance(self.model, bytes):
            return self.model
        with suppress(OSError):
            if EXTERNAL_WEIGHTS not in (content := self.model.read_bytes()):
                return content
        from robot_bridge.policy.writing import read_model  # The onnx package takes half a second to import.

        return read_model(self.model).SerializeToString()

    def recurrent(self, stated: Mapping[str, str]) -> dict[str, str]:
        """Each state input and the output that feeds it: those `stated`, and those whose names pair up."""
        pairs = {name: output for name in self.inputs for output in _next_names(name) if output in self.outputs}
        return pairs | dict(stated)

    def action_output(self, stated: str | None, recurrent: Mapping[str, str]) -> str | None:
        """The output that holds the actions: the `stated` one, or the only one that can; None if that is not clear."""
        if stated:
            return stated if stated in self.outputs else None
        others = [name for name in self.outputs if name not in recurrent.values()]
        named = [name for name in others if name in ACTION_NAMES]
        if any(name in MEAN_NAMES for name in others):
            named = []  # Beside a mean, the actions are most often a random sample.
        wide = [name for name in others if self.outputs[name].size != 1]  # A value or a likelihood is one number.
        return next((names[0] for names in (others, named, wide) if len(names) == 1), None)


def open_session(model: Path | bytes) -> Any:
    """An onnxruntime session of a file or of bytes, or an InputError that says why there is none."""
    options = onnxruntime.SessionOptions()
    # The default thread pool spins between ticks, which takes a whole core.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    if isinstance(model, Path) and not model.is_file():
        raise InputError(f"there is no file {model}.\nCheck the path.")
    if isinstance(model, Path) and model.stat().st_size > MAX_NETWORK_BYTES:
        raise InputError(f"{model} is over the limit of 1 GiB.\nCheck that it is the right file.")
    try:
        source = str(model) if isinstance(model, Path) else model
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class.
        name = model if isinstance(model, Path) else "the network"
        raise InputError(
            f"cannot load {name} as ONNX: {str(error).strip()[-300:]}\n"
            "Export the policy to ONNX, and keep any .onnx.data file beside it under its own name."
        ) from None


def _tensor(entry: Any) -> Tensor:
    shape = tuple(size if isinstance(size, int) and size > 0 else None for size in entry.shape)
    return Tensor(entry.name, shape, DTYPES.get(entry.type))


def _next_names(name: str) -> list[str]:
    names = [f"{name}_out", f"{name}_next", f"next_{name}", f"new_{name}"]
    if name.endswith("_in"):
        names.append(f"{name.removesuffix('_in')}_out")
    if name in ("h0", "c0"):
        names.append(f"{name[0]}n")
    return names
