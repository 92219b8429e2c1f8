"""Self-contained studies, each with its own worlds and learners."""
