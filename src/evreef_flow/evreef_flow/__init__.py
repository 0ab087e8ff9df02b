"""Scoring and estimating optical flow. Only `evreef_flow.learning` needs PyTorch."""
