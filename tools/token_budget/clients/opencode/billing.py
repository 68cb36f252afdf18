"""What an OpenCode session was billed."""

from token_budget.clients.bill import Bill, BilledReply, parsed_line
from token_budget.clients.fields import as_count, as_name, as_object, as_time, as_usd
from token_budget.clients.opencode.storage import Session
from token_budget.core.transcript import Json


def opencode_bill(session: Session) -> Bill:
    bill = Bill(session.id, session.parent, folder=as_name(session.folder), lines=len(session.messages))
    for message in map(parsed_line, session.messages):
        if not isinstance(message, dict):
            bill.unread_lines += 1
        elif message.get("role") == "assistant":
            bill.put(_reply(message, session.id if session.parent else None))
    return bill


def _reply(message: Json, subagent: str | None) -> BilledReply:
    tokens = as_object(message.get("tokens"))
    fresh, output, reasoning, total = (as_count(tokens.get(name)) for name in ("input", "output", "reasoning", "total"))
    read, written = (as_count(as_object(tokens.get("cache")).get(name)) for name in ("read", "write"))
    prompt = fresh + read + written
    if total != prompt + output:  # Older versions left the reasoning in the output, as the total then shows.
        output += reasoning
    model, at = as_name(message.get("modelID")), as_time(as_object(message.get("time")).get("created"))
    key = f"opencode:{at}:{model}:{prompt}:{output}"  # A fork gives its copies new ids, but keeps their times.
    cost_usd = as_usd(message.get("cost"))
    return BilledReply(key, model or None, at, prompt, output, read, written, 0, subagent, client_cost_usd=cost_usd)
