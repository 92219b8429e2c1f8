"""Whether an agent was read rightly, judged by playing it under each other likely reading."""
