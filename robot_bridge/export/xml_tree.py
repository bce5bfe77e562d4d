"""A user's MJCF as one XML tree, with its comments, classes and digits as they were written.

MuJoCo's own writer is no use here: it rounds to six digits, and its output does not load in MuJoCo 3.
"""

import os
from pathlib import Path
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


class XmlTree:
    """Build it only from a model that MuJoCo has read, which rules out loops of includes."""

    def __init__(self, path: Path) -> None:
        self.folder = path.absolute().parent
        self.files: list[Path] = []
        self._homes: dict[Element, Path] = {}  # The folder of the file that each element was in.
        self.root = self._read(path.absolute())

    def move_to(self, folder: Path) -> None:
        """Keep meshes and textures reachable from a file in `folder`."""
        stated = {key: value for compiler in self.root.iter("compiler") for key, value in compiler.items()}
        folders = {key: self.folder / stated.get(key, stated.get("assetdir", "")) for key in ("meshdir", "texturedir")}
        used = set()
        for element, home in self._homes.items():
            key = ASSET_FOLDERS.get(element.tag)
            for attribute, name in element.items():
                if attribute.startswith("file") and name:
                    usual = (folders[key] if key else self.folder) / name
                    found = home / name if not usual.exists() and (home / name).exists() else usual
                    if key is None or found != usual:
                        element.set(attribute, _relative(found, folders[key] if key else folder))
                    used.add(key)
        if used - {None}:
            compilers = self.root.findall("compiler") or [Element("compiler")]
            if compilers[-1] not in self.root:
                self.root.insert(0, compilers[-1])
            compilers[-1].attrib |= {key: _relative(path, folder) for key, path in folders.items() if key in used}

    def text(self, heading: str) -> str:
        ElementTree.indent(self.root)
        return f"<!-- {heading} -->\n{ElementTree.tostring(self.root, encoding='unicode')}\n"

    def _read(self, path: Path) -> Element:
        self.files.append(path)
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        try:
            root = ElementTree.fromstring(read_bytes(path), parser)
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not strict XML: {error}.\nFix that line; a comment cannot hold --.") from None
        self._homes |= dict.fromkeys(root.iter(), path.parent)
        for parent in list(root.iter()):
            for include in parent.findall("include"):
                name = include.attrib["file"]
                included = self.folder / name if (self.folder / name).exists() else path.parent / name
                place = list(parent).index(include)
                parent[place : place + 1] = list(self._read(included))
        return root


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
