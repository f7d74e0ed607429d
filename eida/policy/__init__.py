"""Policies: their networks, SAC training, storage and ONNX export."""
