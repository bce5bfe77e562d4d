import numpy as np
import pytest

from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.physics.rendering import SceneImages


@pytest.fixture
def cv2():
    return pytest.importorskip("cv2", reason="the extra `camera` is not installed")


@pytest.fixture(scope="session")
def drawing():
    """Skips the test where MuJoCo has nothing to draw with."""
    try:
        with SceneImages(Emulator.from_url("sim://pendulum").body.sim, {"front": (8, 8)}):
            pass
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture
def picture(cv2, tmp_path):
    """Red is 204, green 102 and blue 51."""
    cv2.imencode(".png", np.full((48, 64, 3), (51, 102, 204), np.uint8))[1].tofile(path := tmp_path / "façade 1.PNG")
    return path


@pytest.fixture
def video(cv2, tmp_path):
    """Half a second at 20 frames a second, in which frame n has the brightness 20 n."""
    writer = cv2.VideoWriter(str(path := tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (64, 48))
    for number in range(10):
        writer.write(np.full((48, 64, 3), 20 * number, np.uint8))
    writer.release()
    return path
