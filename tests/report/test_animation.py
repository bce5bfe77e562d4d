import json
import re
from pathlib import Path

import mujoco
import numpy as np
import pytest

from robot_bridge.report.shapes import shape_of, visible_geoms

GAIT = Path(__file__).parents[2] / "sim/open-duck-gait.onnx"
SHAPES = """<mujoco><asset><mesh name="wedge" vertex="0 0 0  .2 0 0  0 .1 0  0 0 .3"/></asset><worldbody>
<geom type="plane" size="1 1 1"/> <geom size=".1" group="3"/> <geom size=".1" rgba="1 1 1 0"/>
<geom type="box" size=".1 .2 .3"/> <geom type="sphere" size=".1"/> <geom type="ellipsoid" size=".1 .2 .3"/>
<geom type="capsule" size=".1 .2"/> <geom type="cylinder" size=".1 .2"/> <geom type="mesh" mesh="wedge"/>
</worldbody></mujoco>"""


def test_each_kind_of_geom_becomes_a_solid_of_its_size_whose_faces_look_outward():
    model = mujoco.MjModel.from_xml_string(SHAPES)
    assert sorted(visible_geoms(model)) == [3, 4, 5, 6, 7, 8]
    for geom, height in zip(range(3, 9), [0.6, 0.2, 0.6, 0.6, 0.4, 0.3], strict=True):
        shape = shape_of(model, geom)
        corners = np.array(shape["corners"])
        assert np.ptp(corners[:, 2]) == pytest.approx(height, rel=0.06)
        first, second, third = corners[[face[:3] for face in shape["faces"]]].swapaxes(0, 1)
        assert np.all(np.sum(np.cross(second - first, third - first) * (first - corners.mean(axis=0)), axis=1) > -1e-6)


def test_the_report_plays_the_runs_that_were_scored(cli, tmp_path):
    options = "--robot", "open-duck", "--robots", 0, "--duration", 2, "--no-sensitivity", "--out", tmp_path, "--json"
    result = cli("evaluate", GAIT, "--command", "vx=0.15", "--scenario", "push=3", *options).json
    page = Path(result["report"]).read_text("utf-8")
    walk, fall = json.loads(re.search(r'</div><script type="application/json">(\{"bodies".*?)</script>', page)[1])[
        "clips"
    ]
    assert (walk["label"], fall["label"]) == ("A run that passes", "push=3: falls")
    trunk = np.array(walk["poses"])[:, 0]
    assert trunk[-1, 0] - trunk[0, 0] == pytest.approx(result["readiness"][0]["runs"]["score"]["value"], abs=0.005)
    assert fall["t"][-1] == pytest.approx(result["rows"][0]["seconds"])
    assert "<code>--profile</code>" in page
