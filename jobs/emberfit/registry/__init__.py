"""Models' versions in MLflow, and the rules that make one the champion."""
