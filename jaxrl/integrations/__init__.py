"""Our Atari behind other libraries' interfaces. Each module imports the library that it is for."""
