"""Small graphs, and FastRP as the paper writes it: dense, in float64, hashed in plain Python."""

import numpy as np
import pandas as pd

from pasca import Graph

MASK_64, MASK_32 = 2**64 - 1, 2**32 - 1


def mix_64(state):
    state = (state + 0x9E3779B97F4A7C15) & MASK_64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK_64
    state = (state ^ state >> 27) * 0x94D049BB133111EB & MASK_64
    return state ^ state >> 31


def mix_32(state):
    state = (state ^ state >> 16) * 0x85EBCA6B & MASK_32
    state = (state ^ state >> 13) * 0xC2B2AE35 & MASK_32
    return state ^ state >> 16


def signs(name, seed, sparsity, width):
    state = mix_64(len(name.encode()))
    for byte in name.encode():
        state = mix_64(state ^ byte)
    high, low = divmod(mix_64(state ^ mix_64(seed)), 2**32)
    draws = (mix_32(mix_32(low + column * 0x9E3779B9 & MASK_32) ^ high) for column in range(width))
    return [(-1) ** draw if draw < int(2**32 / sparsity) else 0 for draw in draws]


def dense_fastrp(nodes, edges, recipe):
    """Rows follow `nodes`. Edges have the weights w1 and w2."""
    count, width = len(nodes), recipe.property_columns
    place = {name: row for row, name in enumerate(nodes["id"])}
    adjacency = np.zeros((count, count))
    for edge in edges[edges["source"] != edges["target"]].itertuples():
        adjacency[place[edge.source], place[edge.target]] += edge.w1 + edge.w2
    adjacency += adjacency.T
    degrees = adjacency.sum(axis=1)
    transition = adjacency / np.where(degrees > 0, degrees, 1)[:, None]

    sparsity = recipe.sparsity or np.sqrt(count)
    random = [signs(name, recipe.seed, sparsity, recipe.dimension - width) for name in nodes["id"]]
    random = np.sqrt(sparsity) * np.array(random).reshape(count, -1)
    if width:
        values = nodes[list(recipe.properties)].to_numpy()
        mixing = [signs(f"{name}\0{0}", recipe.seed, 1, width) for name in recipe.properties]
        values = (values - values.mean(axis=0)) / values.std(axis=0)
        random = np.hstack([random, values @ mixing / np.sqrt(len(mixing))])
    shares = np.maximum(degrees, degrees[degrees > 0].min()) / degrees.sum()
    start = np.diag(shares**recipe.normalization_strength) @ random / np.sqrt(recipe.dimension)

    total = np.zeros_like(start)
    for power, weight in enumerate((recipe.self_influence, *recipe.iteration_weights)):
        rows = np.linalg.matrix_power(transition, power) @ start
        if not recipe.raw_powers:
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            rows = rows / np.where(lengths > 1e-12, lengths, np.inf)
        total += weight * rows
    if recipe.standardize:
        deviation = total.std(axis=0)
        total = (total - total.mean(axis=0)) / np.where(deviation > 1e-12, deviation, np.inf)
    return total


def random_tables(count, edge_count, seed=0):
    """With repeated pairs, self-loops, and a last node that is isolated."""
    random = np.random.default_rng(seed)
    ids = np.array([f"né{number}" for number in random.permutation(count)])
    nodes = pd.DataFrame({"id": ids, "f1": random.normal(5, 2, count), "f2": random.random(count)})
    pairs = np.vstack([[0, 1], random.integers(count - 1, size=(edge_count, 2))])
    edges = pd.DataFrame(ids[pairs], columns=["source", "target"])
    return nodes, edges.assign(w1=random.random(len(edges)) + 0.1, w2=random.random(len(edges)))


def weighted(nodes, edges):
    return Graph.from_frames(nodes, edges, weight=["w1", "w2"])


def communities(count=150, seed=0):
    """Ids, labels and edges that mostly stay within a class. There is no feature."""
    random = np.random.default_rng(seed)
    ids, labels = np.array([f"n{number}" for number in range(count)]), np.arange(count) % 3
    pairs = random.integers(count, size=(14 * count, 2))
    kept = (labels[pairs[:, 0]] == labels[pairs[:, 1]]) | (random.random(len(pairs)) < 0.03)
    nodes = pd.DataFrame({"id": ids, "label": np.array(["red", "green", "blue"])[labels]})
    nodes["split"] = np.array(["train", "train", "train", "val", "test"])[np.arange(count) % 5]
    return nodes, pd.DataFrame(ids[pairs[kept]], columns=["source", "target"])
