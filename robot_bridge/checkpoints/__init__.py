"""From a LeRobot ACT checkpoint to one ONNX policy, with neither LeRobot nor PyTorch."""
