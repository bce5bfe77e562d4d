from robot_bridge.evaluate.result import EvaluateResult

Evaluation = EvaluateResult
