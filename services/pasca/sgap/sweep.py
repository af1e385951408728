"""Every post-processing of one training, from ten powers of each operator."""

from collections.abc import Collection, Iterator

from torch import Tensor

from pasca.sgap.aggregators import HOPS
from pasca.sgap.architecture import Post
from pasca.sgap.inference import renormalised
from pasca.sgap.messages import restarted_hop
from pasca.sgap.operators import Operators


def sweep_post_processing(
    soft: Tensor, choices: Collection[Post], operators: Operators, rows: Tensor
) -> Iterator[tuple[Post, Tensor]]:
    """Each choice with its probabilities [rows, classes]. soft: [nodes, classes]."""
    start = soft[rows]
    yield from ((choice, start) for choice in choices if not choice[1])
    for name in sorted({HOPS[aggregator].operator for aggregator, steps in choices if steps}):
        served = [choice for choice in choices if HOPS[choice[0]].operator == name]
        hops = {aggregator: start for aggregator, _ in served}
        powers = operators(name).hops(soft, max(steps for _, steps in served))
        last_power = next(powers)[rows]
        for step, whole in enumerate(powers, start=1):
            power = whole.index_select(0, rows)
            for aggregator, hop in hops.items():
                hop = restarted_hop(hop, last_power, power, step, HOPS[aggregator].restart)
                hops[aggregator] = hop
                if (aggregator, step) in served:
                    yield (aggregator, step), renormalised(hop)
            last_power = power
