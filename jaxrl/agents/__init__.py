"""Agents, their networks and their checkpoint format."""
