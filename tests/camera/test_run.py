import struct
import threading

import numpy as np
import pytest
from mcap.reader import make_reader
from numpy.testing import assert_allclose, assert_array_equal

from robot_bridge import api
from robot_bridge.camera import capture
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.logs import recorder
from robot_bridge.logs.reader import read_recording
from robot_bridge.physics.rendering import SceneImages
from robot_bridge.physics.scene import closed_loop_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy import terms
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.writing import write_policy
from tests.serving import served

PAN = {"mode": "absolute", "joints": ["shoulder_pan"]}


class Watcher:
    """A policy that turns by how red its pictures are, and keeps them."""

    def __init__(self, *cameras, **action):
        images = [{"kind": "image", "camera": name, "size": [24, 32]} for name in cameras or ["front"]]
        self.seen = []
        self.policy = Policy(Contract(rate=20, observations=images, action=PAN | action), self.act)

    def act(self, images):
        self.seen.append(images[0])
        return np.full(self.policy.contract.action.chunk, images[0, 0].mean())


def test_a_picture_steers_the_arm_and_is_recorded_as_foxglove_reads_it(cv2, picture, tmp_path):
    options = {"duration": 0.5, "record": tmp_path / "run.mcap", "record_frames": True}
    result = api.run(Watcher().policy, "sim://so101", cameras={"front": picture}, **options)
    assert result.joints["shoulder_pan"].target == pytest.approx(0.8, abs=1e-3)
    assert read_recording(result.recording).stop_reason == "finished"
    with result.recording.open("rb") as file:
        ((schema, channel, message),) = make_reader(file).iter_messages(["/camera/front/compressed"])
    assert (schema.name, schema.encoding) == ("sensor_msgs/msg/CompressedImage", "ros2msg")
    assert channel.message_encoding == "cdr"
    layout = struct.Struct("<4x i I I 6s 2x I 5s 3x I")
    seconds, nanoseconds, *texts, length = layout.unpack_from(message.data)
    assert seconds * 10**9 + nanoseconds == message.log_time and texts == [6, b"front\0", 5, b"jpeg\0"]
    jpeg = np.frombuffer(message.data, np.uint8, length, layout.size)
    assert_allclose(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[20, 20], (51, 102, 204), atol=2)


def test_a_video_keeps_step_with_a_simulation_and_its_end_is_a_safe_stop(video, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_FRAME_BYTES", 2000)
    watcher, options = Watcher(), {"record": tmp_path / "run.mcap", "record_frames": True}
    result = api.run(watcher.policy, "sim://so101", cameras={"front": video}, **options)
    assert_allclose(np.mean(watcher.seen, axis=(1, 2, 3)) * 255, 20 * np.arange(10), atol=3)
    assert (result.stop_reason, result.robot_state, result.exit_status) == ("stale", "holding", 3)
    assert "camera front" in result.message and "ended after 0.5 s" in result.message
    assert any("goes on without more" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("cameras", "message"),
    [({"front": "absent.mp4"}, "front is missing"), ({"frnt": "absent.mp4"}, "no camera frnt"), ({}, "front=0")],
)
def test_a_missing_camera_is_refused_before_any_torque(tmp_path, cameras, message):
    with served("sim://so101", tmp_path / "port") as emulator, pytest.raises(InputError, match=message):
        api.run(Watcher().policy, tmp_path / "port", cameras=cameras, record=False)
    assert not any(emulator.truth().powered) and not emulator.truth().goals_written


def test_a_camera_that_is_lost_while_the_owner_is_asked_is_refused_too(cv2, tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "STALE", 0.2)
    unplugged = threading.Event()

    def read():
        return None if unplugged.is_set() else np.zeros((48, 64, 3), np.uint8)

    def confirm(question):
        unplugged.set()
        return not threading.Event().wait(0.3)

    with served("sim://so101", tmp_path / "port") as emulator:
        result = api.run(Watcher().policy, tmp_path / "port", cameras={"front": read}, confirm=confirm, record=False)
    assert (result.stop_reason, result.robot_state) == ("refused", "untouched")
    assert not emulator.truth().goals_written


def test_the_scene_is_rendered_for_each_camera_and_a_run_repeats(cv2, drawing):
    first, second = (Watcher("front", "wrist", chunk=4, latency=0.05, scale=1.5) for _ in range(2))
    results = [api.run(one.policy, "sim://so101", duration=0.6, record=False) for one in (first, second)]
    assert_array_equal(first.seen, second.seen)
    assert results[0].joints == results[1].joints

    def yellow_columns(rgb):
        return np.nonzero(rgb[0] > 2 * rgb[2] + 0.1)[1]

    before, after = first.seen[0], first.seen[-1]
    assert yellow_columns(after[:3]).mean() < yellow_columns(before[:3]).mean() - 1  # It turns to its right.
    assert_allclose(yellow_columns(after[3:]).mean(), yellow_columns(before[3:]).mean(), atol=1)  # The jaws stay.


def test_evaluate_shows_each_robot_its_own_scene(cv2, drawing):
    params = Emulator.from_url("sim://so101").body.sim.params * 2
    watcher = Watcher("front", "wrist", chunk=4)
    seen = []
    policy = Policy(watcher.policy.contract, lambda images: seen.append(images) or np.outer([0.6, -0.6], np.ones(4)))
    rollout(policy, params, Episode(duration=0.45))
    assert np.shape(seen) == (3, 2, 6, 24, 32)
    right, left = (np.nonzero(one[0] > 2 * one[2] + 0.1)[1].mean() for one in seen[-1])
    assert right < 14.5 < 16.5 < left


def test_a_models_own_camera_draws_each_robot_of_a_batch(drawing):
    params = Emulator.from_url("sim://so101").body.sim.params[0]
    spec = closed_loop_spec(params.robot)
    spec.worldbody.add_camera(name="top", pos=(0.15, 0, 0.8))
    sim = VectorSim(spec, [params] * 2)
    sim.reset([[0.8, 0, 0, 0, 0, 0], [-0.8, 0, 0, 0, 0, 0]])
    with SceneImages(sim, {"top": (48, 64)}) as images:
        right, left = (np.nonzero(one[..., 0] > 2.0 * one[..., 2] + 25)[0].mean() for one in images["top"])
    assert left < 22 and right > 26


TERMS = """
from robot_bridge.policy.terms import register_term

register_term("redness", lambda tick: tick.state.images["front"][..., 0].mean() / 255, width=1, cameras=["front"])
SENSORS = {"object_position": lambda: (0.2, 0.1, 0.05, 1, 0, 0, 0)}
"""


def test_a_users_file_gives_terms_and_a_pose_only_when_it_is_named(cli, picture, tmp_path):
    (file := tmp_path / "terms.py").write_text(TERMS)
    observations = [{"kind": "redness"}, {"kind": "external", "names": ["object_x", "object_y", "object_z"]}]
    contract = Contract(rate=20, observations=observations, action=PAN)
    policy = write_policy(tmp_path / "policy.onnx", contract, [(np.array([[0.5], [0], [1], [0]]), np.zeros(1))])
    run = "run", policy, "--port", "sim://so101", "--duration", 0.3, "--no-record", "--camera", f"front={picture}"
    assert "--terms" in cli(*run, status=2).output
    try:
        assert cli(*run, "--terms", file, "--json").json["joints"]["shoulder_pan"]["target"] == pytest.approx(0.5)
        file.write_text(TERMS.replace("[..., 0]", "[9, 9, 9]"))
        assert "terms.py:4" in cli(*run, "--terms", file, status=2).output
        file.write_text("\nimport a_module_that_is_not_there")
        assert "on line 2" in cli(*run, "--terms", file, status=2).output
    finally:
        terms.KINDS.pop("redness", None)
