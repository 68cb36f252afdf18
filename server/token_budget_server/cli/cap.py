"""`token-budget cap`: shows, sets and lifts the caps that plugins enforce."""

import argparse
import json
import sys
from decimal import Decimal

from token_budget.core.errors import InputError
from token_budget.runtime.workspace import Workspace
from token_budget.spend import caps
from token_budget.spend.verdict import dollars


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.description = "With an amount, cap each conversation and run. `off` lifts all caps. Alone, show them."
    parser.add_argument("amount", nargs="?", metavar="AMOUNT", help="Dollars, or off")
    parser.add_argument("--daily", metavar="AMOUNT", help="For all of a local day: dollars, or off")
    parser.add_argument(
        "--conversation", metavar="ID", help="AMOUNT is for this one alone: its id or the start, or current"
    )
    parser.add_argument("--json", action="store_true", help="Print JSON")
    parser.set_defaults(handler=_run)


def _run(options: argparse.Namespace) -> int:
    workspace = Workspace()
    run_usd, daily_usd = (None if text is None else caps.parse_cap(text) for text in (options.amount, options.daily))
    ids = () if options.conversation is None else _ids(options.conversation, workspace)
    if options.amount is not None:
        if ids:
            caps.set_conversation_cap(workspace, ids[0], run_usd)
        elif run_usd is None:
            caps.lift_all_caps(workspace)
        else:
            caps.set_general_cap(workspace, "run_cap_usd", run_usd)
    if options.daily is not None:
        caps.set_general_cap(workspace, "daily_cap_usd", daily_usd)
    general = caps.general_caps(workspace)
    held = general._replace(run_cap_usd=caps.conversation_cap(workspace, ids, general.run_cap_usd))
    own_caps = caps.count_conversation_caps(workspace)
    if options.json:
        print(json.dumps({**held._asdict(), "conversations_with_own_cap": own_caps}, default=float))
        return 0
    print(f"{'This' if ids else 'Each'} conversation  {_shown(held.run_cap_usd)}")
    print(f"Each day           {_shown(held.daily_cap_usd)}")
    if own_caps and not ids:
        print(f"{own_caps:,} conversation(s) have a cap of their own: see --conversation.")
    if held != caps.Caps():
        print("Caps hold in clients that have the plugin (`token-budget install`), and in programs that check them.")
    return 0


def _ids(conversation: str, workspace: Workspace) -> tuple[str, ...]:
    if not conversation.strip():
        raise InputError("--conversation needs an id, or `current`.")
    from token_budget.spend.reviews import conversation_ids  # Only this option needs the logs.

    if ids := conversation_ids(workspace, conversation.strip()):
        return ids
    if not caps.is_watched(workspace, conversation.strip()):
        print(
            f"token-budget: no conversation has the id {conversation[:80]!r} yet, so its cap holds nothing. "
            "`token-budget report --by conversation` lists the ids.",
            file=sys.stderr,
        )
    return (conversation.strip(),)


def _shown(cap_usd: Decimal | None) -> str:
    return "no cap" if cap_usd is None else dollars(cap_usd)
