"""What providers add to the text of a request. The constants' method and evidence are in docs/counting.md."""

from token_budget.counting.framing.claude import claude_framing
from token_budget.counting.framing.gemini import gemini_framing
from token_budget.counting.framing.openai import openai_framing
from token_budget.counting.framing.rules import Framing
from token_budget.models.profile import Model


def framing_for(model: Model, format_name: str) -> Framing:
    """The model decides, since a history is converted to its provider's format before it is sent."""
    if model.maker == "anthropic":
        return claude_framing(model)
    if model.maker == "google":
        return gemini_framing(model)
    return openai_framing(model, responses=format_name == "openai-responses")
