import json

import pytest
import yaml

from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_contract
from tests.policy.isaaclab.runs import ARM, RSL_RL


@pytest.fixture
def run_folder(tmp_path):
    def save(env, agent=RSL_RL, correction=None):
        (tmp_path / "params").mkdir(exist_ok=True)
        (tmp_path / "params/env.yaml").write_text(yaml.dump(env, sort_keys=False))
        if agent:
            (tmp_path / "params/agent.yaml").write_text(yaml.dump(agent))
        if correction:
            (tmp_path / "exported").mkdir(exist_ok=True)
            (tmp_path / "exported/contract.json").write_text(json.dumps(correction))
        return tmp_path

    return save


@pytest.fixture
def running(run_folder):
    return lambda *files: Controller(load_contract(run_folder(*files), ARM), ARM)
