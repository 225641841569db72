"""Training a re-identification network, whose ONNX export `--appearance` runs."""
