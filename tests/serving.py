"""An emulator on a pty, for tests of what crosses a real port."""

import threading
from contextlib import contextmanager

from robot_bridge.emulator.emulator import Emulator


@contextmanager
def served(url, link):
    from robot_bridge.emulator.pty_server import PtyServer

    with PtyServer(Emulator.from_url(url), link) as server:
        thread = threading.Thread(target=server.serve)
        thread.start()
        try:
            yield server.emulator
        finally:
            server.stop()
            thread.join()
