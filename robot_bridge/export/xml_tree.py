"""A user's MJCF as one XML tree, with its comments, classes and digits as they were written.

MuJoCo's own writer is no use here: it rounds to six digits, and its output does not load in MuJoCo 3.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from robot_bridge.errors import InputError
from robot_bridge.files import read_bytes

ASSET_FOLDERS = {
    "mesh": "meshdir",
    "hfield": "meshdir",
    "skin": "meshdir",
    "flexcomp": "meshdir",
    "texture": "texturedir",
}


class _Builder(ElementTree.TreeBuilder):
    """Also keeps the comments outside the root, where licences and credits are."""

    def __init__(self) -> None:
        super().__init__(insert_comments=True)
        self.comments: list[Any] = []

    def comment(self, text: str | None) -> Any:
        self.comments.append(super().comment(text))
        return self.comments[-1]


class XmlTree:
    """Build it only from a model that MuJoCo has read, which rules out loops of includes."""

    def __init__(self, path: Path) -> None:
        self.folder = path.absolute().parent
        self.files: list[Path] = []
        self._homes: dict[Element, Path] = {}  # The folder of the file that each element was in.
        self._header, self.root = self._read(path.absolute())
        for model in self.root.iterfind("asset/model[@file]"):
            attached = _located(model.attrib["file"], self.folder, self._homes[model])
            self.files.append(attached)
            with suppress(InputError):  # It is not rewritten, so it need not be strict XML.
                self.files += XmlTree(attached).files

    def move_to(self, folder: Path) -> None:
        """Keep meshes and textures reachable from a file in `folder`."""
        folders = dict.fromkeys(("meshdir", "texturedir"), self.folder)
        # In order, since a later assetdir beats an earlier meshdir.
        for compiler, kind in product(self.root.iter("compiler"), folders):
            if (stated := compiler.get(kind, compiler.get("assetdir"))) is not None:
                folders[kind] = _joined(self.folder, stated)
        used = set()
        for element, home in self._homes.items():
            key = ASSET_FOLDERS.get(element.tag)
            for attribute, name in element.items():
                if attribute.startswith("file") and name:
                    found = _located(name, folders[key] if key else self.folder, home)
                    if key is None or found != folders[key] / name:
                        element.set(attribute, _relative(found, folders[key] if key else folder))
                    used.add(key)
        if used - {None}:
            compilers = self.root.findall("compiler") or [Element("compiler")]
            if compilers[-1] not in self.root:
                self.root.insert(0, compilers[-1])
            compilers[-1].attrib |= {key: _relative(path, folder) for key, path in folders.items() if key in used}

    def text(self, signature: str, heading: str) -> str:
        """The heading replaces any earlier one with this signature."""

        def others(entries: Iterable[Element]) -> list[Element]:
            return [entry for entry in entries if not (entry.text or "").startswith(f" {signature}")]

        for parent in self.root.iter():
            parent[:] = others(parent)
        ElementTree.indent(self.root)
        lines = [ElementTree.tostring(entry, encoding="unicode") for entry in (*others(self._header), self.root)]
        return "\n".join([f"<!-- {signature}, {heading} -->", *lines, ""])

    def _read(self, path: Path) -> tuple[list[Element], Element]:
        """The comments outside the root, and the root."""
        self.files.append(path)
        builder = _Builder()
        try:
            root = ElementTree.fromstring(read_bytes(path), ElementTree.XMLParser(target=builder))
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not strict XML: {error}.\nFix that line; a comment cannot hold --.") from None
        self._homes |= dict.fromkeys(root.iter(), path.parent)
        outside = [comment for comment in builder.comments if comment not in self._homes]
        for parent in list(root.iter()):
            for include in parent.findall("include"):
                header, included = self._read(_located(include.attrib["file"], self.folder, path.parent))
                place = list(parent).index(include)
                parent[place : place + 1] = [*header, *included]
        return outside, root


def _joined(folder: Path, name: str) -> Path:
    """MuJoCo takes a backslash as a separator on every system."""
    return folder / name.replace("\\", "/")


def _located(name: str, usual: Path, home: Path) -> Path:
    """In the usual folder, or else beside the file that names it."""
    places = _joined(usual, name), _joined(home, name)
    return next((place for place in places if place.exists()), places[0])


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
