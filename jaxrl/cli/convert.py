"""`jaxrl convert CHECKPOINT [OUTPUT]`."""

import argparse
import json

from jaxrl.cli.parser import typed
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
    add("--game", help="Needed where the checkpoint does not name one; otherwise overrides it.")
    add("--protocol", metavar="NAME", help="Store these rules in place of the agent's own.")
    add("--temperature", type=typed(float), metavar="X", help="Store this one; 0 is greedy.")
    add("--epsilon", type=typed(float), metavar="X", help="Store this chance of a random action.")
    add("--overwrite", action="store_true", help="Replace OUTPUT, unless it is the input.")
    add("--json", action="store_true", help="Print what was saved as JSON.")


def run(args: argparse.Namespace) -> None:
    from jaxrl.importers.convert import convert_agent

    options = ("game", "protocol", "temperature", "epsilon", "overwrite")
    agent, path = convert_agent(
        args.checkpoint, args.output, **{name: getattr(args, name) for name in options}
    )
    if args.json:
        fields = ("name", "game", "protocol", "recipe", "temperature", "epsilon", "value_meaning")
        saved = {name: getattr(agent, name) for name in (*fields, "sha256", "notes")}
        print(json.dumps(to_plain({"format": 1, "output": str(path), **saved}), indent=1))
        return
    for note in agent.notes:
        print(note)
    game = f"plays {agent.game}" if agent.game else "names no game, so evaluating it needs --game"
    print(f"Saved {path}. It {game}.")
