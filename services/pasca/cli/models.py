"""The commands that export a model, and those that use one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pasca.cli import display, judgements
from pasca.cli.app import AsJson, Bundle, Files, GraphName, Reading, Run, Threshold, app
from pasca.cli.flags import Given, with_flags
from pasca.cli.results import print_export
from pasca.deliver.threshold_choice import ThresholdChoice
from pasca.phrases import counted
from pasca.tables.options import GraphFiles
from pasca.validation import checked

if TYPE_CHECKING:
    from pasca.deliver.model import Model
    from pasca.graph.graph import Graph

Exported = Annotated[Path, typer.Argument(metavar="MODEL", help="An exported model, or its zip.")]
TableFile = Annotated[Path, typer.Option(metavar="FILE", help="The CSV or Parquet file to write.")]
At = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="See a graph with times as it was then. Default: its latest."
    ),
]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="What scoring may hold, such as 4GB. Default: half of the free memory."
    ),
]


@app.command()
@with_flags
def export(
    run: Run,
    *,
    to: Bundle,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="A finalist or a model of the front.")
    ] = None,
    max_latency_ms: Annotated[
        float | None,
        typer.Option(metavar="MS", help="The best model that scores the whole graph this fast."),
    ] = None,
    threshold: Threshold,
    as_json: AsJson = False,
) -> None:
    """Write a run's best model, or another, as a bundle to deploy."""
    from pasca.local.results import export_model

    choice = checked(ThresholdChoice, threshold)
    print_export(export_model(run, to, model, max_latency_ms, choice=choice), to, as_json)


@app.command()
@with_flags
def predict(
    model: Exported,
    graph: GraphName = None,
    *,
    to: TableFile,
    at: At = None,
    with_split: Annotated[
        bool, typer.Option("--with-split", help="Add a column that says train, val or test.")
    ] = False,
    memory: Memory = None,
    files: Files,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Predict every node's label. Tables are read as they were for training."""
    from pasca.deliver.destination import check_destination
    from pasca.deliver.learned_from import parts_of
    from pasca.deliver.model import id_numbers, load_model, prediction_parts
    from pasca.deliver.tables import is_parquet, write_parts

    loaded, sources = load_model(model, memory=memory), _sources(graph, files)
    check_destination(to, sources, "Predictions")
    tables, manifest = _read(loaded, sources, reading, at), loaded.manifest
    display.print_warnings(loaded.doubts(tables))
    more = {"split": parts_of(tables, loaded.learned_from)} if with_split else {}
    more |= id_numbers(tables.ids) if is_parquet(to) else {}
    write_parts(prediction_parts(manifest, tables, loaded.outputs(tables), more), to)
    nodes = len(tables.ids)
    if as_json:
        display.print_json({"nodes": nodes, "to": str(to), **manifest.outputs.rule()})
        return
    display.say(f"Wrote predictions for {counted(nodes, 'node')} to {display.argument(to)}")
    if (threshold := manifest.record.threshold) is not None:
        display.say(f"{manifest.positive} is predicted from a probability of {threshold:.3g} up.")


@app.command()
@with_flags
def evaluate(
    model: Exported,
    graph: GraphName = None,
    *,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Another model, to compare with.")
    ] = None,
    include_training: Annotated[
        bool,
        typer.Option("--include-training", help="Also score the nodes that a model learned from."),
    ] = False,
    memory: Memory = None,
    files: Files,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled tables, with intervals, calibration and drift."""
    from pasca.deliver.judging import evaluation
    from pasca.deliver.model import load_model

    models = [load_model(path, memory=memory) for path in (model, against) if path]
    own, *others = (evaluation.read_contestant(m, _sources(graph, files), reading) for m in models)
    found = evaluation.evaluate(own, others[0] if others else None, include_training)
    display.print_warnings(found.warnings)
    (display.print_json if as_json else judgements.print_evaluation)(found)


@app.command()
@with_flags
def explain(
    model: Exported,
    graph: GraphName = None,
    *,
    node: Annotated[
        str | None, typer.Option(metavar="ID", help="Explain this node. Default: the whole model.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="Causes in a list, at most.")] = 10,
    at: At = None,
    memory: Memory = None,
    files: Files,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Say which columns, relations and neighbours move a model's predictions."""
    from pasca.deliver.explaining import explanation
    from pasca.deliver.model import load_model

    loaded = load_model(model, memory=memory)
    tables = _read(loaded, _sources(graph, files), reading, at)
    found = explanation.explain(loaded, tables, node, top)
    display.print_warnings(found.warnings)
    (display.print_json if as_json else judgements.print_explanation)(found)


@app.command()
@with_flags
def features(
    model: Exported,
    graph: GraphName = None,
    *,
    to: TableFile,
    at: At = None,
    memory: Memory = None,
    files: Files,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Write a model's inputs under readable names, for use in other tools."""
    from pasca.deliver.destination import check_destination
    from pasca.deliver.explaining.features import feature_table
    from pasca.deliver.model import load_model
    from pasca.deliver.tables import is_parquet, write_table

    loaded, sources = load_model(model, memory=memory), _sources(graph, files)
    check_destination(to, sources, "Features")
    tables = _read(loaded, sources, reading, at)
    display.print_warnings(loaded.doubts(tables))
    write_table(table := feature_table(loaded, tables, is_parquet(to)), to)
    nodes, width = len(table), table.schema.types.count("float32")
    if as_json:
        display.print_json({"nodes": nodes, "features": width, "to": str(to)})
    else:
        written = f"{counted(width, 'input')} of {counted(nodes, 'node')}"
        display.say(f"Wrote {written} to {display.argument(to)}")


@app.command()
@with_flags
def snapshot(
    model: Exported,
    graph: GraphName = None,
    *,
    to: Annotated[Path, typer.Option(metavar="SNAPSHOT", help="The folder to write.")],
    at: At = None,
    memory: Memory = None,
    files: Files,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Write a model with a graph's state, from which pasca-runtime scores new nodes at once."""
    from pasca.deliver.model import load_model
    from pasca.deliver.snapshot.writing import check_snapshot_folder, write_snapshot

    loaded = load_model(model, memory=memory)
    check_snapshot_folder(to)
    tables = _read(loaded, _sources(graph, files), reading, at)
    facts = write_snapshot(loaded, tables, to)
    display.print_warnings([*loaded.doubts(tables), *facts.warnings])
    if as_json:
        display.print_json(facts.model_dump() | {"to": str(to)})
    else:
        judgements.print_snapshot(facts, to)


def _sources(graph: str | None, files: Given) -> GraphFiles:
    return checked(GraphFiles, files | {"graph": graph})


def _read(model: "Model", sources: GraphFiles, reading: Given, at: str | None) -> "Graph":
    from pasca.importing.as_of import as_of

    tables = as_of(model.read(sources, reading), at)
    display.print_warnings(tables.report.warnings)
    return tables
