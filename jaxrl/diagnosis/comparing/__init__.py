"""Where two agents differ: their scores under one set of rules, and each one's failures."""
