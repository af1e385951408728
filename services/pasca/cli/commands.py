"""The commands that learn from nodes. Each imports late, so that help and refusals are quick."""

from pathlib import Path
from typing import Annotated

import typer

from pasca.cli import display
from pasca.cli.app import AsJson, Files, GraphName, Reading, Run, TotalTrials, Where, app
from pasca.cli.flags import Flags, Given, with_flags
from pasca.cli.inspection import print_import_report, print_proposal
from pasca.cli.launch import GraphSource, conclude, launch, watch_here
from pasca.cli.results import print_job
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.train.spec import TrainSpec
from pasca.keywords import TABLES
from pasca.local.documents import read_space
from pasca.local.placement import Placement
from pasca.local.training import Training
from pasca.validation import checked


@app.command()
@with_flags
def inspect(
    graph: GraphName = None,
    *,
    files: Files,
    reading: Annotated[Given, TABLES],
    as_json: AsJson = False,
) -> None:
    """Show how a graph's tables are read, and what looks wrong. Or propose their graph.yaml."""
    from pasca.importing.proposal import proposal_for

    source = GraphSource.given(graph, files, reading)
    proposal = proposal_for(source.files, source.options)
    if as_json:
        display.print_json(proposal or source.read().report)
    elif proposal:
        print_proposal(proposal.text, proposal.notes, Path(graph or ""))
    else:
        print_import_report(source.read().report, display.out)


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
    source = GraphSource.given(graph, files, reading | {"seed": spec.seed})
    launch("search", spec, source, placement, as_json, print_job)


@app.command()
@with_flags
def train(
    graph: GraphName = None,
    *,
    options: Annotated[Given, Flags(TrainSpec, "Training", without=["settings", "members"])],
    model: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Refit this exported model, in place of --arch. Its options are the defaults.",
            rich_help_panel="Training",
        ),
    ] = None,
    files: Files,
    reading: Reading,
    where: Where,
    as_json: AsJson = False,
) -> None:
    """Train one architecture."""
    training, placement = Training.given(options, model), checked(Placement, where)
    source = GraphSource.given(graph, files, training.table_options | reading)
    launch("train", training.spec_for(source.read), source, placement, as_json, print_job)


@app.command()
@with_flags
def resume(
    run: Run,
    *,
    trials: TotalTrials = None,
    where: Annotated[Given, Flags(Placement, "Where to run", without=["out", "server"])],
    as_json: AsJson = False,
) -> None:
    """Go on with a job that was stopped, keeping every finished trial."""
    from pasca.local.run import resume_job

    placement = checked(Placement, where)
    job, folder = watch_here(lambda watcher: resume_job(run, trials, placement, watcher), placement)
    conclude(job, folder, as_json, print_job)
