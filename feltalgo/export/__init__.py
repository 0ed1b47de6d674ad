"""What leaves feltalgo for other tools: predictions as CSV, and models as ONNX or skops."""
