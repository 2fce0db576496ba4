"""Run folders, manifests and the model registry."""
