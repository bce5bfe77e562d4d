import os
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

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


@pytest.fixture
def device(cv2, monkeypatch):
    """A stand-in for OpenCV's driver, which gives whatever its `picture` function returns."""

    def read():
        threading.Event().wait(0.003)
        return True, driver.picture()

    settings = {}
    driver = SimpleNamespace(isOpened=lambda: True, set=settings.__setitem__, read=read, release=lambda: None)
    driver.settings, driver.picture = settings, lambda: np.random.default_rng().integers(0, 256, GREY.shape, np.uint8)
    monkeypatch.setattr(cv2, "VideoCapture", lambda address: driver)
    return driver


def test_a_device_that_freezes_is_lost_but_one_that_is_covered_is_not(device, monkeypatch):
    def until(condition):
        assert any(condition() or threading.Event().wait(0.01) for _ in range(1000))

    monkeypatch.setattr(capture, "FROZEN", 0.05)
    monkeypatch.setattr(capture, "STALE", 5.0)
    scene = device.picture()
    with closing(open_camera(0, SIZE)) as camera:
        device.picture = lambda: GREY
        until(lambda: camera.is_frozen)
        device.picture = lambda: scene
        until(lambda: camera.frame(0.0).picture.std() > 0)
        monkeypatch.setattr(capture, "STALE", 0.3)
        assert "frozen on one picture" in until_lost(camera)


@pytest.mark.parametrize(("rotation", "corner"), [(90, (0, -1)), (180, (-1, -1)), (-90, (-1, 0))])
def test_a_camera_is_turned_as_lerobot_turns_it(cv2, device, rotation, corner):
    marked = GREY.copy()
    marked[0, 0] = 255
    device.picture, size = lambda: marked, SIZE if rotation == 180 else SIZE[::-1]
    with closing(open_camera(f"0,rotation={rotation}", size)) as camera:
        picture = camera.frame(0.0).picture
    assert picture.shape[:2] == size and picture[corner][0] == 255
    assert device.settings[cv2.CAP_PROP_FRAME_WIDTH] == SIZE[1]
    with pytest.raises(InputError, match="90, 180 or 270"):
        open_camera("0,rotation=45", size)
