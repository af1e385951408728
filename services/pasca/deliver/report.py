"""report.html: a search's result as one file, which runs no script and requests nothing."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pasca.deliver.comparison import contenders, judge, spread
from pasca.deliver.diagram import draw
from pasca.deliver.explaining.documents import Ranking
from pasca.deliver.explaining.ranking import rank
from pasca.deliver.files import replacing
from pasca.deliver.held_out import curves_of, picture_of
from pasca.deliver.model import Model
from pasca.deliver.plot import Axis, least_margin, plot_front, quantity
from pasca.deliver.wording import (
    all_columns,
    import_facts,
    largest_classes,
    printable,
    telling_columns,
)
from pasca.graph.graph import Graph
from pasca.phrases import counted, flagged
from pasca.sgap.records import ModelRecord, SearchOutcome
from pasca.targets.metrics import TITLES

_MOST_CLASSES = 20
_MOST_COLUMNS = 60
_RANKING_SECONDS, _RANKING_PASSES = 1.5, 40

_OBJECTIVES = {
    "latency": "Whole-graph latency, ms",
    "cost": "Multiply-adds",
    "parameters": "Parameters",
    "train_time": "Training time, s",
}
_ENDINGS = {
    "trials": "",
    "time_limit": ", until the time limit",
    "space": ", until no design was left to try",
}


def write_report(
    path: Path, outcome: SearchOutcome, models: Sequence[ModelRecord], graph: Graph, best: Model
) -> None:
    """`models` are all that the search scored, and `best` is `outcome.best` with its weights."""
    compared = contenders(outcome)
    ends = [
        each.scores.val_score + side * each.scores.val_std for each in compared for side in (-1, 1)
    ]
    outputs = best.outputs(graph)
    page = _templates().get_template("report.html")
    html = page.render(
        outcome=outcome,
        metric=TITLES[outcome.metric],
        ending=_ENDINGS[outcome.stopped_by],
        hardware="one CPU thread" if outcome.device == "cpu" else "the GPU",
        objective_names=_OBJECTIVES,
        verdict=judge(outcome),
        plot=plot_front(outcome, models),
        contenders=compared,
        score_axis=Axis.around(ends, least_margin(outcome)),
        picture=picture_of(best, graph, outputs),
        threshold=best.manifest.record.threshold,
        curves=curves_of(best, graph, outputs),
        ranking=_ranking(best, graph),
        imported=graph.report,
        facts=import_facts(graph.report),
        largest_classes=largest_classes(graph.report, _MOST_CLASSES),
        telling_columns=telling_columns(all_columns(graph.report), _MOST_COLUMNS),
        diagram=draw(graph.report.tables),
    )
    with replacing(Path(path)) as file:
        file.write(html.encode())


def _ranking(best: Model, graph: Graph) -> Ranking | None:
    """None for a model whose paths or structural features do not fit in memory."""
    if best.manifest.needs_whole_scene and not best.fits_whole(graph):
        return None
    return rank(best, graph, _RANKING_SECONDS, _RANKING_PASSES)


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("pasca.deliver"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "counted": counted,
        "percent": "{:.1%}".format,
        "flagged": flagged,
        "printable": printable,
        "quantity": quantity,
        "score": lambda score: spread(score, None, 1),
        "spread": spread,
        "whole": "{:,}".format,
    }
    return templates
