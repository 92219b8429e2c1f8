"""Turn other tools' checkpoints into agents, without torch and without running their code."""
