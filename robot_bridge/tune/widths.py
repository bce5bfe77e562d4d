from robot_bridge.tune.study import TuneResult

Tuning = TuneResult
