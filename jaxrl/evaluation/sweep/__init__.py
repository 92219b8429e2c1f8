"""Evaluate checkpoints × protocols × temperatures, on this machine or on a Ray cluster."""
