"""Counts requests with a counter whose results a test can work out by hand."""

from token_budget.conversation.loading import load_history
from token_budget.counting.framing import framing_for
from token_budget.counting.meter import RequestMeter
from token_budget.models.profile import resolve_model
from token_budget.runtime.config import Config
from token_budget.runtime.workspace import Workspace


class WordCounter:
    """One token for each run of characters between white space. It records what it was asked."""

    name = "words"

    def __init__(self, accuracy="exact", margin=0.0):
        self.accuracy, self.margin, self.batches = accuracy, margin, []

    def count(self, texts):
        self.batches.append(list(texts))
        return [len(text.split()) for text in texts]


def transcript_of(messages, format=None, **settings):
    return load_history(request={"messages": messages, **settings}, format=format, workspace=Workspace()).transcript


def tally(model, messages, format=None, counter=None, **settings):
    transcript = transcript_of(messages, format, **settings)
    return meter_of(model, transcript, counter).tally(transcript.messages)


def meter_of(model, transcript, counter=None):
    framing = framing_for(resolve_model(model, Config()), transcript.format_name)
    return RequestMeter(transcript.preamble, framing, counter or WordCounter())
