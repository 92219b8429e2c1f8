"""Stored episodes, trajectory memories, replay buffers and datasets."""
