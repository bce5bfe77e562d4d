"""Call a user's `domain_randomize` many times, and keep what it did to the model.

This also runs as a script under the user's own Python, which may have JAX and an older MuJoCo but not robot-bridge.
So it imports only NumPy and MuJoCo.
"""

import copy
import inspect
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import mujoco
import numpy as np

PREFIXES = ("actuator_", "body_", "dof_", "geom_", "jnt_", "pair_", "qpos0")
Fields = dict[str, Any]
"""A model's arrays by name, each with a leading axis of draws."""


def field_names(model: mujoco.MjModel) -> list[str]:
    """The names of the model's arrays that a randomisation may change."""
    names = [name for name in dir(model) if name.startswith(PREFIXES)]
    return [name for name in names if isinstance(getattr(model, name), np.ndarray)]


def sample_plain(model: mujoco.MjModel, function: Callable[..., Any], count: int, seed: int) -> Fields:
    """`function(model, rng)` gets an unchanged MjModel and a NumPy generator. It changes it, or returns another."""
    rng = np.random.default_rng(seed)
    draws: Fields = {name: [] for name in field_names(model)}
    scratch = copy.copy(model)  # Once, since meshes make a copy slow.
    for _ in range(count):
        for name in draws:
            getattr(scratch, name)[...] = getattr(model, name)
        result = function(scratch, rng)
        result = result[0] if isinstance(result, tuple) and result else result
        drawn = result if isinstance(result, mujoco.MjModel) else scratch
        for name, values in draws.items():
            values.append(getattr(drawn, name).copy())
    return {name: np.array(values) for name, values in draws.items()}


def sample_mjx(model: mujoco.MjModel, function: Callable[..., Any], count: int, seed: int) -> Fields:
    """`function(model, keys)` gets an mjx.Model and one key a draw, and returns a batched model with its in_axes."""
    import jax
    from mujoco import mjx

    nominal = mjx.put_model(model)
    result = function(nominal, jax.random.split(jax.random.PRNGKey(seed), count))
    batched = result[0] if isinstance(result, tuple) else result
    draws = {}
    for name in field_names(model):
        values = getattr(batched, name, None)
        if values is not None and not np.array_equal(values, getattr(nominal, name)):
            shape = getattr(model, name).shape
            draws[name] = np.broadcast_to(np.asarray(values).reshape(-1, *shape), (count, *shape))
    return draws


def sample_function(model: mujoco.MjModel, function: Callable[..., Any], count: int, seed: int) -> Fields:
    """Call `function` for `count` draws. One whose module has imported JAX is taken to be for MJX."""
    inner = inspect.unwrap(getattr(function, "func", function))
    modules = [value.__name__ for value in getattr(inner, "__globals__", {}).values() if isinstance(value, ModuleType)]
    for_mjx = any(name.partition(".")[0] == "jax" or name == "mujoco.mjx" for name in modules)
    return (sample_mjx if for_mjx else sample_plain)(model, function, count, seed)


def main(model_path: str, file: str, name: str, count: str, seed: str, out: str) -> None:
    """Save the fields that the function `name` of `file` changes, as the archive `out`."""
    sys.path[:1] = [str(Path(file).parent), str(Path.cwd())]
    sys.argv = [file]
    namespace = runpy.run_path(file)
    if not callable(namespace.get(name)):
        sys.exit(f"it has no function {name}")
    model = mujoco.MjModel.from_xml_path(model_path)
    draws = sample_function(model, namespace[name], int(count), int(seed))
    np.savez(out, **{field: values for field, values in draws.items() if (values != getattr(model, field)).any()})


if __name__ == "__main__":
    main(*sys.argv[1:])
