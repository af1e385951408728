"""Write a synthetic customer graph as nodes.csv and edges.csv: `make_graph.py FOLDER [NODES]`.

Customers mostly refer others on the same plan, and their own columns say only a little about
the plan. So a model that uses the graph beats one that does not. A fifth have no label.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

PLANS = np.array(["basic", "family", "business", "student"])
REGIONS = np.array(["north", "south", "east", "west"])
REFERRALS_EACH = 4
SAME_PLAN_SHARE = 0.6


def make_graph(customers: int, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(seed)
    plan = random.integers(len(PLANS), size=customers)
    ids = np.array([f"c{number:05}" for number in range(customers)])
    habits = random.normal(size=(len(PLANS), 8))[plan] * 0.4 + random.normal(size=(customers, 8))
    nodes = pd.DataFrame(
        {
            "id": ids,
            "label": np.where(random.random(customers) < 0.8, PLANS[plan], ""),
            "age": np.round(40 + 10 * habits[:, 0]).clip(18, 90).astype(int),
            "monthly_spend": np.round(np.exp(3.5 + 0.4 * habits[:, 1]), 2),
            "region": random.choice(REGIONS, customers),
            **{f"usage_{column - 1}": habits[:, column].round(3) for column in range(2, 8)},
        }
    )

    source = np.repeat(np.arange(customers), REFERRALS_EACH)
    target = random.integers(customers, size=len(source))
    for shared in range(len(PLANS)):
        alike = (plan[source] == shared) & (random.random(len(source)) < SAME_PLAN_SHARE)
        target[alike] = random.choice(np.flatnonzero(plan == shared), alike.sum())
    edges = pd.DataFrame({"source": ids[source], "target": ids[target]})
    return nodes, edges[source != target]


def main(folder: str, customers: str = "3000") -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, table in zip(("nodes", "edges"), make_graph(int(customers)), strict=True):
        table.to_csv(Path(folder) / f"{name}.csv", index=False)
    print(f"Wrote a synthetic graph of {customers} customers to {folder}")


if __name__ == "__main__":
    main(*sys.argv[1:])
