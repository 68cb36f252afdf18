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

_BLOCK_ROWS = 128


class Network(NamedTuple):
    signals: list[str]
    inputs: Matrix
    """A row for each signal and a column for each hidden unit."""
    biases: Matrix
    outputs: Matrix

    @classmethod
    def of(cls, inputs: dict[str, list[float]], biases: list[float], outputs: list[float]) -> "Network":
        return cls(list(inputs), *(np.array(each, np.float32) for each in (list(inputs.values()), biases, outputs)))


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
    return {name: Network.of(**fitted[name]) for name in Scores._fields}


def predict(signals: Signals) -> Scores:
    table, (story, quoted, named) = signals.table, networks().values()
    of_passages, of_pieces, of_names = map(_rows, (signals.of_passages(), signals.of_pieces(), signals.of_names()))
    # A network's signals are those of passages, then of pieces, then of names.
    first, stop = of_passages.shape[1], of_passages.shape[1] + of_pieces.shape[1]

    def hidden(network: Network) -> Matrix:
        units = (_product(of_passages, network.inputs[:first]) + network.biases).take(table.passage, axis=0)
        units += _product(of_pieces, network.inputs[first:stop])
        return units

    of_pairs = hidden(named).take(table.names.holders, axis=0)
    of_pairs += _product(of_names, named.inputs[stop:]).take(table.names.ids, axis=0)
    return Scores(_scores(hidden(story), story), _scores(hidden(quoted), quoted), _scores(of_pairs, named))


def _rows(signals: Iterable[Signal]) -> Matrix:
    return np.array([values for _, values in signals], np.float32).T


def _product(rows: Matrix, weights: Matrix) -> Matrix:
    """In small blocks. For a large one BLAS starts threads, which then keep every core busy while they wait."""
    whole = len(rows) - len(rows) % _BLOCK_ROWS
    product = np.empty((len(rows), *weights.shape[1:]), np.float32)
    blocks = rows[:whole].reshape(-1, _BLOCK_ROWS, rows.shape[1])
    np.matmul(blocks, weights, out=product[:whole].reshape(len(blocks), _BLOCK_ROWS, *weights.shape[1:]))
    product[whole:] = rows[whole:] @ weights
    return product


def _scores(hidden: Matrix, network: Network) -> Numbers:
    return np.exp(_product(np.maximum(hidden, 0, out=hidden), network.outputs), dtype=np.float64)
