"""The libraries that run a model: torch, ONNX Runtime and OpenVINO."""
