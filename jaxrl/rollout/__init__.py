"""The one loop that plays episodes, and the processes that run it."""
