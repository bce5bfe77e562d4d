"""Trains in rounds, tests a checkpoint now and then, and keeps the best."""

import logging
import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.batches import Workers
from robot_bridge.evaluate.config import EvaluateConfig
from robot_bridge.evaluate.evaluator import Evaluator, PolicyTest
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.result import conclude
from robot_bridge.evaluate.verdicts import judge
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.train.config import TrainConfig
from robot_bridge.train.folder import POLICY, TrainingFolder, checkpoint_name
from robot_bridge.train.result import Checkpoint, TrainResult
from robot_bridge.types import Progress

if TYPE_CHECKING:
    from robot_bridge.train.team import Team

logger = logging.getLogger(__name__)

CHECKPOINTS = 15  # In a training that is long enough.
LEAST_CHECKPOINT_SAMPLES = 200_000  # Between two, so that testing takes a small share of the time.
DIFFICULTY_GROWS = 600_000, 3_200_000  # Samples. A beginner that is pushed learns to stand, and not to walk.
TRIMMING_ROBOTS, LEAST_TRIMMING_ROBOTS = 3, 24  # For each robot of a test, and in all.
LEAST_ROBOTS_FOR_A_TIE = 10  # A smaller test would call a poor checkpoint as good as the best.
MOST_CURVE_POINTS = 2000
CHOOSING_SEED, VERDICT_SEED = 1_000_001, 1_000_002  # So that `evaluate` with its usual seed is a fresh test too.


class Training:
    """One call of `train`.

    Args:
        team: Learns the task.
        tested_on: The robots of the tests.
        config: The budget.
        cores: How many the tests may use.
        folder: Where checkpoints go, if anywhere.

    Attributes:
        result: How it stands.
        last_test: The runs behind the verdict, once `run` has ended.
    """

    def __init__(
        self,
        team: "Team",
        tested_on: Population,
        config: TrainConfig,
        cores: int,
        folder: TrainingFolder | None,
    ) -> None:
        self._team, self._learner, self._config, self._folder = team, team.learner, config, folder
        self._tested_on, environment = tested_on, team.learner.environment
        self._workers, task = Workers(cores), environment.task
        self._choosing, self._judging = (
            Evaluator(replace(tested_on, task=own), EvaluateConfig(plants=config.plants, seed=seed, sensitivity=False))
            for own, seed in ((task.harder(), CHOOSING_SEED), (task, VERDICT_SEED))
        )
        self._best: Policy | None = None
        self._first_ranked: PolicyTest | None = None
        self._rewards: list[float] = []
        self.result = TrainResult(
            task=task.name,
            robot=tested_on.robot.name,
            error_title=task.error_title,
            cores=cores,
            contract=environment.contract,
        )

    def resume(self, earlier: TrainResult) -> None:
        """Go on from the folder's training. Its best policy is tested again, as the robots may have changed."""
        assert self._folder is not None
        ours = self.result.contract
        if (earlier.task, earlier.robot) != (self.result.task, self.result.robot):
            raise InputError(
                f"{self._folder.path} trains the {earlier.robot} to {earlier.task}.\nGive that task and robot."
            )
        if (earlier.contract.observations, earlier.contract.action) != (ours.observations, ours.action):
            raise InputError(f"{self._folder.path} has other observations or actions.\nTrain anew, without `resume`.")
        self._team.restore(self._folder.state)
        kept = ("best", "checkpoints", "curve", "samples", "seconds")
        self.result = self.result.model_copy(update={name: getattr(earlier, name) for name in kept})
        self._best = Policy(ours, Network(self._folder.path / POLICY), earlier.best)
        self._first_ranked = self._test(self._choosing, self._best)

    def run(self, progress: Progress) -> TrainResult:
        """Train until the budget is spent or Ctrl-C comes, and then give the verdict on the best checkpoint."""
        result = self.result
        self._started, self._samples_before = time.monotonic() - result.seconds, result.samples
        self._cpu_started = time.process_time() - (result.checkpoints[-1].cpu_seconds if result.checkpoints else 0)
        try:
            self._train(progress)
            self._conclude()
        except KeyboardInterrupt:
            if not (self._rewards or self._best):
                raise
            result.interrupted = True
            logger.info("Interrupted. Testing the last checkpoint and the best one takes a few seconds.")
            self._conclude()
        return result

    def _conclude(self) -> None:
        """It can be begun again, so that Ctrl-C at the very end loses nothing either."""
        if self._rewards:
            self._checkpoint()
        logger.info("Giving the best checkpoint its last test.")
        self.last_test = self._test(self._judging, self._trimmed_best())
        verdict = judge(self.last_test)
        self.result.verdict, self.result.reason, self.result.test = verdict.verdict, verdict.reason, verdict.runs

    def _train(self, progress: Progress) -> None:
        result, config = self.result, self._config
        logger.info(f"A checkpoint passes a test if it {self._learner.environment.task.harder().rule}.")
        seconds_before, tested_at, spent, spent_at_test = result.seconds, result.samples, 0.0, 0.0
        while spent < 1:
            progress("Training", spent)
            difficulty = float(np.interp(result.samples, DIFFICULTY_GROWS, (0, 1)))
            own = result.samples - self._samples_before
            budget = own / spent if spent else config.samples_at(result.samples / max(result.seconds, 1e-3))
            # After a resume, this is the share of both budgets together.
            reward = self._team.improve(result.samples / max(self._samples_before + budget, 1), difficulty)
            result.samples = self._samples_before + self._team.samples
            result.seconds = time.monotonic() - self._started
            result.curve.append((result.samples, reward))
            self._rewards.append(reward)
            spent = config.share_spent(result.seconds - seconds_before, result.samples - self._samples_before)
            if spent - spent_at_test >= 1 / CHECKPOINTS and result.samples - tested_at >= LEAST_CHECKPOINT_SAMPLES:
                self._checkpoint()
                tested_at, spent_at_test = result.samples, spent
        progress("Training", 1.0)

    def _checkpoint(self) -> None:
        result, content = self.result, self._learner.policy()
        cpu_seconds = time.process_time() - self._cpu_started + self._team.helpers_cpu_seconds
        name = checkpoint_name(result.samples)
        policy = Policy(result.contract, Network(content), name)
        test = self._test(self._choosing, policy)
        runs = judge(test).runs
        is_best = self._holds_its_own(test)
        checkpoint = Checkpoint(
            name=name,
            samples=result.samples,
            seconds=result.seconds,
            cpu_seconds=cpu_seconds,
            reward=np.mean(self._rewards),
            test=runs,
        )
        result.checkpoints = [*(earlier for earlier in result.checkpoints if earlier.name != name), checkpoint]
        if is_best:
            self._best, result.best = policy, name
        if len(result.curve) > MOST_CURVE_POINTS:
            result.curve = result.curve[::2]
        if self._folder:
            self._folder.write_checkpoint(result, content, self._learner.state())
        self._rewards = []
        score = "" if runs.score.value is None else f"; {result.error_title}: {runs.score.value:.3g}"
        standing = f"passes {runs.passes} of {runs.runs}{score}{'; kept as the policy' if is_best else ''}"
        logger.info(f"{result.seconds:.0f} s, {result.samples / 1e6:.1f} M samples: {standing}.")

    def _trimmed_best(self) -> Policy:
        """Only the contract changes, so a resumed training can still weigh the network against its checkpoints."""
        assert self._best is not None
        task = self._learner.environment.task
        contract = task.trimmed(
            self._best, self._tested_on, max(TRIMMING_ROBOTS * self._config.plants, LEAST_TRIMMING_ROBOTS)
        )
        if self._folder:
            self._folder.write_contract(contract)
        return replace(self._best, contract=contract)

    def _holds_its_own(self, newest: PolicyTest) -> bool:
        """Whether the test finds no earlier checkpoint clearly better. One robot's luck must not undo the training."""
        ranking = conclude(self._choosing, [newest, self._first_ranked]).ranking if self._first_ranked else []
        if not ranking or ranking[0].policy == newest.name:
            self._first_ranked = newest
            return True
        return bool(ranking[1].tied_with_best) and self._config.plants >= LEAST_ROBOTS_FOR_A_TIE

    def _test(self, evaluator: Evaluator, policy: Policy) -> PolicyTest:
        planned, done = evaluator.plan(policy), []
        if planned.refusal:
            raise InputError(f"robot-bridge run would refuse this task's policies: {planned.refusal}")
        self._workers.simulate([planned.runs], lambda runs, finished: done.append(finished))
        if isinstance(done[0], InputError):
            raise done[0]
        return planned.with_results(done[0])
