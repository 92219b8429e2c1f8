"""Score an agent: run, resume, summarise and warn."""
