"""`jaxrl convert CHECKPOINT [OUTPUT]`."""

import argparse
import json

from jaxrl.atari.protocol import Protocol
from jaxrl.cli import agent_flags
from jaxrl.cli.parser import add_settings, typed
from jaxrl.settings import to_plain


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="A checkpoint file or a run folder.")
    add(
        "output",
        metavar="OUTPUT",
        nargs="?",
        help="A .safetensors file, or a folder for it. Default: the checkpoint's name, here.",
    )
    add("--protocol", metavar="NAME", help="Store these rules in place of the agent's own.")
    add("--temperature", type=typed(float), metavar="X", help="Store this one; 0 is greedy.")
    add("--epsilon", type=typed(float), metavar="X", help="Store this chance of a random action.")
    add("--overwrite", action="store_true", help="Replace OUTPUT, unless it is the input.")
    add("--json", action="store_true", help="Print what was saved as JSON.")
    agent_flags.add_agent_flags(parser)
    add_settings(parser.add_argument_group("Atari's rules"), Protocol, defaults=False)


def run(args: argparse.Namespace) -> None:
    from jaxrl.importers.convert import save_converted

    agent = agent_flags.agent_from(args, args.checkpoint)
    path = save_converted(agent, args.output, overwrite=args.overwrite)
    if args.json:
        fields = ["name", "game", "env", "protocol", "recipe", "temperature", "epsilon"]
        fields += ["value_meaning", "sha256", "notes", "assumed"]
        saved = {name: getattr(agent, name) for name in fields}
        print(json.dumps(to_plain({"format": 1, "output": str(path), **saved}), indent=1))
        return
    for note in (*agent.notes, *agent.assumed):
        print(note)
    game = f"plays {agent.game}" if agent.game else "names no game, so evaluating it needs --game"
    print(f"Saved {path}. It {game}.")
