"""A file that can get its final name while it is still being written."""

import os
from pathlib import Path


class MovableFile:
    """A new binary file at `path`, with the methods that MCAP's writer calls. Failures raise OSError."""

    def __init__(self, path: Path) -> None:
        self.path, self._stream = path, path.open("xb")

    def write(self, content: bytes) -> int:
        return self._stream.write(content)

    def tell(self) -> int:
        return self._stream.tell()

    def flush(self) -> None:
        self._stream.flush()

    def sync(self) -> None:
        """Wait until all that was written is on the disk."""
        self._stream.flush()
        os.fsync(self._stream.fileno())

    def move_to(self, path: Path) -> None:
        """Replace any file at `path`, and go on writing there."""
        self._stream.close()  # Windows cannot rename a file that is open.
        self.path = self.path.replace(path)
        self._stream = path.open("ab")

    def close(self) -> None:
        self._stream.close()
