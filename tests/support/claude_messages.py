"""Short ways to write Anthropic messages."""

CLAUDE = "claude-sonnet-4-6"


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else list(content)}


def assistant(*content):
    return user(*content) | {"role": "assistant"}


def system(words, **more):
    return {"role": "system", "content": words, **more}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def use(call_id, name="run", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content, **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def output(seed, lines=60):
    return "\n".join(f"step {seed}.{line}: wrote part_{seed}_{line}.o" for line in range(lines))


def steps(start, end):
    """Calls of `run`, each with a result of some 900 tokens."""
    pairs = ((assistant(use(f"t{n}", part=n)), user(result(f"t{n}", output(n)))) for n in range(start, end))
    return [message for pair in pairs for message in pair]
