import os
import sys
import threading
from contextlib import closing

import numpy as np
import pytest

from robot_bridge.camera import capture
from robot_bridge.camera.camera import NoFrame
from robot_bridge.camera.pictures import opencv
from robot_bridge.camera.sources import open_camera, parse_cameras
from robot_bridge.errors import InputError

SIZE = (48, 64)
GREY = np.full((*SIZE, 3), 100, np.uint8)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(capture, "STALE", 0.1)


def until_lost(camera):
    """The error with which it ends."""
    with pytest.raises(NoFrame) as lost:
        for _ in range(1000):
            camera.frame(0.0)
            threading.Event().wait(0.01)
    return str(lost.value)


def test_a_device_is_set_up_read_as_rgb_and_freed(cv2, monkeypatch):
    class StandIn:
        def __init__(self, address):
            self.settings, self.is_free, self.is_plugged = {}, False, True
            devices[address] = self

        def isOpened(self):
            return True

        def set(self, name, value):
            self.settings[name] = value

        def read(self):
            threading.Event().wait(0.005)
            return self.is_plugged, np.full((*SIZE, 3), (1, 2, 3), np.uint8)

        def release(self):
            self.is_free = True

    devices = {}
    monkeypatch.setattr(cv2, "VideoCapture", StandIn)
    monkeypatch.setattr(capture, "STALE", 5.0)
    with closing(open_camera("2", (720, 1280))) as camera:
        assert camera.frame(0.0).picture[0, 0].tolist() == [3, 2, 1]
        monkeypatch.setattr(capture, "STALE", 0.1)
        devices[2].is_plugged = False
        assert "device 2 gives no picture" in until_lost(camera)
    assert devices[2].settings.items() >= {cv2.CAP_PROP_FRAME_WIDTH: 1280, cv2.CAP_PROP_FRAME_HEIGHT: 720}.items()
    assert devices[2].is_free


def test_a_read_that_hangs_does_not_hold_up_its_user():
    first, unstuck = iter([GREY]), threading.Event()

    def read():
        picture = next(first, None)
        if picture is None:
            unstuck.wait()
        return picture

    with closing(open_camera(read, SIZE)) as camera:
        assert "no new frame" in until_lost(camera)
        unstuck.set()


@pytest.mark.parametrize(
    ("read", "message"),
    [(lambda: None, "no picture"), (lambda: GREY / 255, "float64"), (lambda: 1 / 0, "ZeroDivisionError")],
)
def test_a_camera_that_never_gives_a_picture_does_not_open(monkeypatch, read, message):
    monkeypatch.setattr(capture, "FIRST_FRAME_TIMEOUT", 0.2)
    with pytest.raises(NoFrame, match=message):
        open_camera(read, SIZE)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no named pipes in its folders")
def test_a_stream_in_a_named_pipe_is_live_until_its_writer_ends(video, tmp_path):
    os.mkfifo(pipe := tmp_path / "stream")
    threading.Thread(target=pipe.write_bytes, args=[video.read_bytes()], daemon=True).start()
    with closing(open_camera(pipe, SIZE)) as camera:
        assert camera.is_live and "gives no picture" in until_lost(camera)


@pytest.mark.parametrize("name", ["empty.png", "broken.jpg", "broken.mp4", "folder", "absent.mp4"])
def test_a_file_that_holds_no_picture_is_named(cv2, tmp_path, name):
    (tmp_path / "empty.png").touch()
    (tmp_path / "folder").mkdir()
    for broken in ("broken.jpg", "broken.mp4"):
        (tmp_path / broken).write_bytes(bytes(range(256)))
    with pytest.raises(NoFrame, match=name):
        open_camera(tmp_path / name, SIZE)


def test_without_opencv_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=r'pip install "\.\[camera\]"'):
        opencv()


def test_cameras_are_read_from_the_command_line():
    assert parse_cameras(["front=0", " wrist = a=b.mp4"]) == {"front": "0", "wrist": "a=b.mp4"}
    for wrong in (["0"], ["front="], ["front=0", "front=1"]):
        with pytest.raises(InputError):
            parse_cameras(wrong)
