"""Fit the networks with which `distill` predicts what an agent will need, and write them into the package.

    python benchmarks/fit_distill.py RUNS_DIR FACTS_JSON [--cross-validate [--summaries FOLDER]]

For names and lines, each run is cut at up to 28 points, and those that the next turns' calls use are the ones to
predict. For the story, they are the sentences and lines that hold the quotes of labelled facts: those of
story_labels.py, and those in FACTS_JSON, a list of rows like the ones that it returns.

A piece's score is the exponential of a network's output, and a line's or name's is the sum over its copies. Fitting
raises the share that goes to each one that was needed.

`--cross-validate` writes nothing. It deals the runs into four folds, and scores each with networks fitted on the rest:
by the measures of retention.py, and by the share of facts that keep all the quotes of one of their lists.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

import chat
import retention
from distill_examples import examples_of
from story_labels import is_kept, own_labels
from token_budget import compact_messages
from token_budget.strategies.distill import network

FOLDS = 4
FITS, HIDDEN_UNITS = 2, 12
"""Each network is the mean of several fits from different starts, which evens out their luck."""
BATCH_CUTS = 8
LEAST_EPOCHS, LEAST_STEPS = 12, 300
LEARNING_RATE = 0.012
RIDGES = {"story": 0.008, "quoted": 0.006, "named": 0.004}
DROPOUT = 0.1
"""The share of signals that each cut is seen without, so that no network leans on a few."""


def gradients(example, rows, inputs, biases, outputs):
    """Of the cross-entropy between the terms' shares of the scores and their shares of the need."""
    hidden = np.maximum(rows @ inputs + biases, 0)
    scores = np.exp((hidden @ outputs).clip(-30, 30), dtype=np.float64)
    of_terms = np.bincount(example.term_of_row, scores)
    pull = example.need / (example.need.sum() + 1.5)  # Cuts count alike, but for those with so few uses as to be noise.
    slopes = pull.sum() * example.stands_for / (of_terms @ example.stands_for) - pull / of_terms
    slopes = (slopes[example.term_of_row] * scores).astype(np.float32)
    of_hidden = (hidden > 0) * slopes[:, None] * outputs
    return rows.T @ of_hidden, of_hidden.sum(axis=0), slopes @ hidden


def fit(examples, ridge, seed):
    """By Adam, with a rate that falls to nothing."""
    random = np.random.default_rng(seed)
    sample = np.vstack([example.rows[::7] for example in examples]).astype(np.float32)
    mean, scale = sample.mean(axis=0), sample.std(axis=0) + 0.2
    shapes = ((0.05, (len(mean), HIDDEN_UNITS)), (0, HIDDEN_UNITS), (0.1, HIDDEN_UNITS))
    weights = [random.normal(0, spread, shape).astype(np.float32) for spread, shape in shapes]
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    steps = max(LEAST_EPOCHS * len(examples) // BATCH_CUTS, LEAST_STEPS)
    order = random.permutation(steps * BATCH_CUTS) % len(examples)
    for step, batch in enumerate(order.reshape(steps, BATCH_CUTS), 1):
        found = []
        for example in map(examples.__getitem__, batch):
            seen = (random.random(len(mean)) > DROPOUT) / (1 - DROPOUT) / scale
            found.append(gradients(example, (example.rows - mean) * seen.astype(np.float32), *weights))
        for number, of_cuts in enumerate(zip(*found, strict=True)):
            gradient = np.mean(of_cuts, axis=0) + 2 * ridge * weights[number] * (number != 1)
            means[number] += 0.1 * (gradient - means[number])
            squares[number] += 0.01 * (gradient**2 - squares[number])
            spread = np.sqrt(squares[number] / (1 - 0.99**step)) + 1e-7
            weights[number] -= LEARNING_RATE * (1 - step / steps) * means[number] / spread
    inputs = weights[0] / scale[:, None]
    return inputs, weights[1] - mean @ inputs, weights[2] / FITS


def fitted_network(examples, ridge):
    fits = [fit(examples, ridge, seed) for seed in range(FITS)]
    inputs, biases, outputs = (rounded(np.hstack(weights)) for weights in zip(*fits, strict=True))
    return {"inputs": dict(zip(examples[0].signals, inputs, strict=True)), "biases": biases, "outputs": outputs}


def rounded(weights):
    return (weights.astype(float).round(3) + 0.0).tolist()


def fitted_networks(examples_of_runs):
    examples = {name: [each for run in examples_of_runs for each in run[name]] for name in RIDGES}
    return {name: fitted_network(examples[name], ridge) for name, ridge in RIDGES.items()}


def write_networks(networks):
    text = json.dumps(networks, indent=1)
    text = re.sub(r"\[[^]]*\]", lambda numbers: "".join(numbers[0].split()), text)
    Path(network.__file__).with_suffix(".json").write_text(f"{text}\n", encoding="utf-8")


def cross_validate(runs_dir, examples, labels, summaries):
    # This order spreads the runs of FACTS_JSON evenly.
    order = list(dict.fromkeys([*(row["run"] for row in labels["facts"]), *examples]))
    fold = {run: number % FOLDS for number, run in enumerate(order)}
    fitted = [fitted_networks([each for run, each in examples.items() if fold[run] != k]) for k in range(FOLDS)]
    scores = defaultdict(list)

    def kept_text(case, **options):
        limits = {"budget_tokens": case.budget, "archive": True, "dry_run": True}
        return chat.visible_text(compact_messages(messages=case.history, model="gpt-4o", **limits, **options).messages)

    for case in retention.cases(runs_dir):
        network.networks().update({name: network.Network.of(**each) for name, each in fitted[fold[case.run]].items()})
        texts = {"": kept_text(case)}
        if summary := retention.summary_of(case, summaries):
            texts[" with a summary"] = kept_text(case, summary=summary)
        for version, text in texts.items():
            for kind, share in retention.shares_kept(case, text).items():
                scores[f"{kind}@{case.share:.0%}{version}"].append(share)
        for source, rows in labels.items():
            for row in (row for row in rows if (row["run"], row["messages"]) == (case.run, len(case.history))):
                scores[f"{source}@{case.share:.0%}"] += [is_kept(fact, texts[""]) for fact in row["facts"]]
    return {name: round(100 * float(np.mean(values)), 1) for name, values in sorted(scores.items())}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs_dir", type=Path)
    parser.add_argument("facts_json", type=Path)
    parser.add_argument("--cross-validate", action="store_true")
    parser.add_argument("--summaries", type=Path, help="As for retention.py")
    args = parser.parse_args()
    labels = {"facts": json.loads(args.facts_json.read_bytes()), "own facts": list(own_labels(args.runs_dir))}
    labelled = [row for rows in labels.values() for row in rows]
    examples = {path.stem: examples_of(path, labelled) for path in sorted(args.runs_dir.glob("*.json"))}
    if args.cross_validate:
        print(json.dumps(cross_validate(args.runs_dir, examples, labels, args.summaries)))
    else:
        write_networks(fitted_networks(examples.values()))


if __name__ == "__main__":
    main()
