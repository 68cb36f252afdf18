"""Three small fitted networks that turn signals into scores: for the story, for lines to quote, and for names.

Each has one hidden layer, which lets it weigh signals together: an old line matters if its file was just edited.
benchmarks/fit_distill.py writes the weights to network.json.
"""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from token_budget.core.json_text import parse_json
from token_budget.selection.words import Numbers
from token_budget.strategies.distill.signals import Signal, Signals

Matrix = NDArray[np.float32]


class Network(NamedTuple):
    inputs: dict[str, list[float]]
    """Per signal, its weight for each hidden unit."""
    biases: list[float]
    outputs: list[float]


class Scores(NamedTuple):
    """Each is in proportion to the chance that the agent will need that thing."""

    story: Numbers
    """Per piece, as is `quoted`."""
    quoted: Numbers
    named: Numbers
    """Per pair of a piece and a name in it, in the order of `PieceTable.names`."""


@cache
def networks() -> dict[str, Network]:
    fitted = parse_json(files("token_budget.strategies.distill").joinpath("network.json").read_bytes())
    return {name: Network(**fitted[name]) for name in Scores._fields}


def predict(signals: Signals) -> Scores:
    table, (story, quoted, named) = signals.table, networks().values()
    hidden = _weighted(signals.of_passages(), story, quoted, named).take(table.passage, axis=1)
    hidden += _weighted(signals.of_pieces(), story, quoted, named)
    of_names = hidden[2].take(table.names.holders, axis=0)
    of_names += _weighted(signals.of_names(), named)[0].take(table.names.ids, axis=0)
    return Scores(_scores(hidden[0], story), _scores(hidden[1], quoted), _scores(of_names, named))


def _weighted(signals: Iterable[Signal], *some: Network) -> Matrix:
    """What these signals add to the hidden units, indexed by network, row of the signals, and unit."""
    names, values = zip(*signals, strict=True)
    weights = np.array([[network.inputs[name] for name in names] for network in some], np.float32)
    return np.array(values, np.float32).T @ weights


def _scores(hidden: Matrix, network: Network) -> Numbers:
    hidden += np.array(network.biases, np.float32)
    logs = np.maximum(hidden, 0, out=hidden) @ np.array(network.outputs, np.float32)
    return np.exp(logs, dtype=np.float64)
