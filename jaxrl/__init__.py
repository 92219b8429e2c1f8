"""What a trained agent scores, whether its value predictions are true, and where it fails."""

from jaxrl.lazy import lazy_names

__version__ = "0.3.0"

_HOMES = {
    "Agent": "agents.agent",
    "Categorical": "agents.distributions",
    "Critic": "audit.critics",
    "Evaluator": "evaluation.evaluator",
    "Gaussian": "agents.distributions",
    "InputError": "errors",
    "Prediction": "agents.prediction",
    "ValueMeaning": "data.meaning",
    "audit_values": "audit.run",
    "check_agent": "evaluation.checking.run",
    "compare": "diagnosis.comparing.run",
    "diagnose": "diagnosis.run",
    "evaluate_agent": "evaluation.run",
    "load_agent": "importers.load",
    "load_result": "data.result",
    "replay": "evaluation.replay",
    "save_agent": "agents.checkpoint",
    "state_at": "envs.atari_state",
    "take_over": "diagnosis.comparing.handing_over",
    **dict.fromkeys(("atari", "envs", "report", "returns", "stats", "training"), ""),
}

__all__ = [*_HOMES]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
