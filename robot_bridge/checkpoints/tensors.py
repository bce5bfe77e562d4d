"""Reads safetensors files, which hold numbers and no code."""

from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, deserialize

from robot_bridge.errors import InputError
from robot_bridge.files import read_bytes
from robot_bridge.policy.network import MAX_NETWORK_BYTES
from robot_bridge.types import Array

TYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16, "I64": np.int64}


def read_tensors(path: Path) -> dict[str, Array]:
    """Every tensor in the file, as float32."""
    if path.is_file() and path.stat().st_size > MAX_NETWORK_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB.\nCheck that it is an ACT policy's.")
    try:
        entries = deserialize(read_bytes(path, MAX_NETWORK_BYTES))
    except SafetensorError:
        raise InputError(
            f"{path} is cut off, or is no safetensors file.\nCopy it again. If it came by git, run: git lfs pull"
        ) from None
    tensors = {}
    for name, entry in entries:
        if entry["dtype"] not in TYPES:
            raise InputError(f"{path} holds {name} as {entry['dtype']}.\nUse a checkpoint that is not quantised.")
        values = np.frombuffer(entry["data"], TYPES[entry["dtype"]])
        tensors[name] = values.astype(np.float32, copy=False).reshape(entry["shape"])
    return tensors
