"""The commands. Each imports what it needs late, so that help and refusals are quick."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pasca.cli import display
from pasca.cli.flags import Flags, Given, with_flags
from pasca.errors import InputError, JobFailedError, PascaError
from pasca.graph.options import GraphFiles, ImportOptions
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.train.spec import TrainSpec
from pasca.local.documents import read_architecture, read_space
from pasca.local.placement import Placement
from pasca.validation import checked

if TYPE_CHECKING:
    from pasca.graph.graph import Graph
    from pasca.local.run import Watcher
    from pasca.server.ledger import Job

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)

GraphName = Annotated[
    str | None,
    typer.Argument(metavar="GRAPH", help=GraphFiles.model_fields["graph"].description),
]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document instead.")]
Files = Annotated[Given, Flags(GraphFiles, "Tables", without=["graph"])]
Reading = Annotated[Given, Flags(ImportOptions, "Tables", without=["seed"])]
Where = Annotated[Given, Flags(Placement, "Where to run")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print("pasca", version("pasca"))
        raise typer.Exit


@app.callback()
def _pasca(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Search scalable graph neural networks, from tables to a model that is ready to deploy."""


@app.command()
@with_flags
def inspect(
    graph: GraphName = None,
    *,
    files: Files,
    reading: Annotated[Given, Flags(ImportOptions, "Tables")],
    as_json: AsJson = False,
) -> None:
    """Show how a graph's tables are read, and what looks wrong."""
    from pasca.cli.inspection import print_import_report

    report = _read(graph, files, reading).report
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        print_import_report(report, display.out)


@app.command()
@with_flags
def search(
    graph: GraphName = None,
    *,
    options: Annotated[Given, Flags(SearchSpec, "Search")],
    files: Files,
    reading: Reading,
    where: Where,
    as_json: AsJson = False,
) -> None:
    """Find the best trade-offs between error and inference time."""
    spec = checked(SearchSpec, options | {"space": read_space(options.get("space", "default"))})
    placement = checked(Placement, where)
    loaded = _read(graph, files, reading | {"seed": spec.seed})
    _start("search", spec, loaded, placement, as_json)


@app.command()
@with_flags
def train(
    graph: GraphName = None,
    *,
    options: Annotated[Given, Flags(TrainSpec, "Training", without=["settings"])],
    model: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Refit this exported model, in place of --arch.",
            rich_help_panel="Training",
        ),
    ] = None,
    files: Files,
    reading: Reading,
    where: Where,
    as_json: AsJson = False,
) -> None:
    """Train one architecture."""
    if ("arch" in options) == (model is not None):
        raise InputError("Give either --arch, such as --arch pasca-v3, or --from MODEL.")
    manifest = None
    if model is None:
        options |= read_architecture(options["arch"])
    else:
        from pasca.deliver.bundle import read_bundle

        manifest = read_bundle(model)[0]
        design = {"arch": manifest.record.architecture, "settings": dict(manifest.record.settings)}
        options = {"metric": manifest.metric} | design | options
        reading = dict(manifest.options) | reading
    spec, placement = checked(TrainSpec, options), checked(Placement, where)
    loaded = _read(graph, files, reading | {"seed": spec.seed})
    classes = loaded.classes[: loaded.trained_classes]
    if manifest and spec.positive is None and set(classes) == set(manifest.classes):
        spec = spec.model_copy(update={"positive": manifest.positive})
    _start("train", spec, loaded, placement, as_json)


@app.command()
@with_flags
def resume(
    run: Run,
    *,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="Extend a search to this many trials in all.")
    ] = None,
    where: Annotated[Given, Flags(Placement, "Where to run", without=["out"])],
    as_json: AsJson = False,
) -> None:
    """Go on with a job that was stopped, keeping every finished trial."""
    from pasca.local.run import resume_job

    placement = checked(Placement, where)
    _watch(lambda watcher: resume_job(run, trials, placement, watcher), placement, as_json)


@app.command()
def export(
    run: Run,
    to: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write.")],
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="A finalist or a model of the front.")
    ] = None,
    max_latency_ms: Annotated[
        float | None, typer.Option(metavar="MS", help="The best model that is this fast.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's best model, or another, as a bundle to deploy."""
    from pasca.local.results import export_model

    record = export_model(run, to, model, max_latency_ms)
    if as_json:
        print(record.model_dump_json(indent=2))
    else:
        display.print_export(record, to)


@app.command()
@with_flags
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An exported model.")],
    graph: GraphName = None,
    *,
    to: Annotated[Path, typer.Option(metavar="FILE", help="The CSV or Parquet file to write.")],
    files: Files,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Predict every node's class. Tables are read as they were for training."""
    from pasca.deliver.model import load_model
    from pasca.deliver.tables import write_table

    loaded, sources = load_model(model), checked(GraphFiles, files | {"graph": graph})
    _check_destination(to, sources)
    tables = loaded.read(sources, reading)
    display.print_warnings(tables.report.warnings)
    write_table(loaded.predict(tables), to)
    display.print_predictions(tables.report.nodes, to, as_json)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        return int(app(arguments, prog_name="pasca", standalone_mode=False) or 0)
    except typer.TyperException as error:
        if message := error.format_message():
            display.print_error(message)
        return 2
    except OSError as error:  # Such as a full disk.
        display.print_error(str(error))
        return 1
    except PascaError as error:
        display.print_error(str(error))
        return 2 if isinstance(error, InputError) else 1


def _read(graph: str | None, files: Given, reading: Given) -> "Graph":
    from pasca.graph.load import read_graph

    return read_graph(
        checked(GraphFiles, files | {"graph": graph}), checked(ImportOptions, reading)
    )


def _check_destination(to: Path, sources: GraphFiles) -> None:
    from pasca.graph.load import find_files

    if to.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl", ".tsv", ".gz"):
        raise InputError(f"Predictions are written as .csv or .parquet, not as {to.suffix}.")
    is_public = sources.graph is not None and not Path(sources.graph).expanduser().exists()
    if to.expanduser().exists() and not is_public:
        tables = (path for paths in find_files(sources).values() for path in paths)
        if any(map(to.expanduser().samefile, tables)):
            raise InputError(f"{to} is one of the graph's own tables: give --to another name.")


def _start(job_type: str, spec: Any, graph: "Graph", placement: Placement, as_json: bool) -> None:
    from pasca.local.run import start_job

    _watch(
        lambda watcher: start_job(job_type, spec, graph, placement, watcher),
        placement,
        as_json,
        graph,
    )


def _watch(
    run_job: Callable[["Watcher"], tuple["Job", Path]],
    placement: Placement,
    as_json: bool,
    graph: "Graph | None" = None,
) -> None:
    from pasca.cli.progress import ProgressDisplay
    from pasca.local.results import outcome_of
    from pasca.local.run import Watcher

    with ProgressDisplay(graph.report if graph else None, placement) as progress:
        job, folder = run_job(Watcher(progress.start, progress.update))
    if as_json:
        print(job.model_dump_json(indent=2))
    if job.state != "succeeded":
        raise JobFailedError(job.error)
    if not as_json:
        display.print_outcome(outcome_of(job), folder)
