"""The value video: an episode beside what the agent saw, chose and predicted."""
