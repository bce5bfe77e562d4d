"""YAML as trainers dump it, with Python tags that are read as data and never run."""

import struct
from typing import Any

import yaml

from robot_bridge.errors import InputError
from robot_bridge.files import read_text
from robot_bridge.types import StrPath

MAX_YAML_BYTES = 2**20
MAX_YAML_VALUES = 500_000
NUMPY_LAYOUTS = {"f8": "<d", "f4": "<f", "i8": "<q", "i4": "<i"}


class _Loader(yaml.SafeLoader):
    pass


def _python_value(loader: _Loader, tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode) and tag.endswith(".multiarray.scalar"):
        return _numpy_number(loader, node)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        if tag == "tuple":
            return items
        if tag == "object/apply:builtins.slice" and all(item is None for item in items):
            return None  # Everything, which is also what null means in these files.
    return f"<Python {tag}>"


def _numpy_number(loader: _Loader, node: yaml.SequenceNode) -> float | str:
    """What `np.deg2rad(90)` is dumped as: its type's code, and its bytes."""
    match node.value:
        case [yaml.MappingNode() as dtype, yaml.ScalarNode() as content]:
            entries = {str(key.value): loader.construct_object(value, deep=True) for key, value in dtype.value}
            raw = loader.construct_object(content)
            for code, layout in NUMPY_LAYOUTS.items():
                is_of_type = isinstance(entries.get("args"), list) and entries["args"][:1] == [code]
                if is_of_type and isinstance(raw, bytes) and len(raw) == struct.calcsize(layout):
                    return float(struct.unpack(layout, raw)[0])
    return "<NumPy value>"


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _python_value)


def _expanded_size(node: yaml.Node, known: dict[int, int]) -> int:
    """Values once aliases are followed, which a small file can make vast."""
    if id(node) not in known:
        children = node.value if isinstance(node, yaml.CollectionNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [part for pair in children for part in pair]
        known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]


def require_written_order(content: dict[Any, Any], path: StrPath) -> None:
    """Raise if a trainer's file, whose terms count in their order, was sorted, as `yaml.dump` does by default."""
    if (keys := list(map(str, content))) == sorted(keys):
        raise InputError(
            f"{path} has its entries in alphabetical order, so it was saved again, and the order of its observations "
            "and actions is lost.\nUse the file as the trainer wrote it. After an edit, save it with sort_keys=False."
        )


def read_yaml(path: StrPath) -> Any:
    """The file's content. A Python object that is not a tuple or a number becomes a text that names it."""
    try:
        loader = _Loader(read_text(path, MAX_YAML_BYTES))
        root = loader.get_single_node()
        if root and _expanded_size(root, {}) > MAX_YAML_VALUES:
            raise InputError(f"{path} holds over {MAX_YAML_VALUES} values.\nCheck that it is the right file.")
        return root and loader.construct_document(root)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not YAML: {error}\nFix that line.") from None
    except RecursionError:
        raise InputError(f"{path} nests too deeply.\nCheck that it is the right file.") from None
