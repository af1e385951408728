// The front as a chart and as a table, beside the chosen model.

import { remember } from "../address.js";
import { legend } from "../charts/frame.js";
import { frontChart } from "../charts/front.js";
import { h, patch } from "../dom.js";
import { axisTitle, counted, deviation, expense, score } from "../format.js";
import { card, empty, table } from "../parts.js";
import { bestWithin, budgetControls, budgetText, passedOver } from "./budget.js";
import { comparison } from "./comparison.js";
import { isLive } from "./feed.js";
import { modelPanel } from "./model.js";
import { summary } from "./pipeline.js";

/** A phone has room for one score, and shows that which orders the rows. */
function modelsTable(feed, models, state, choose, byMean = false) {
  const expenses = feed.measures
    .slice(1)
    .filter((measure) => measure.optimised || measure === feed.expense);
  const mean = ({ retrained }) =>
    retrained && [
      score(retrained.val_score),
      h(
        "small",
        retrained.seeds > 1 ? `± ${deviation(retrained.val_std, retrained.val_score)}` : "one seed",
      ),
    ];
  const scores = (isOrder) => (isOrder ? "number" : "number wide");
  const baselines = new Map(feed.baselines.map(([name, { id }]) => [id, name]));
  const name = (model) => [
    h(
      "button.link",
      { type: "button", "data-model": model.id, onclick: () => choose(model.id, true) },
      summary(model),
    ),
    h("small", model.id),
    baselines.has(model.id) && h("span.badge.contrast", `Baseline ${baselines.get(model.id)}`),
  ];
  return table(
    [
      { name: "Model", cell: name },
      {
        name: feed.metric ?? "Validation",
        kind: scores(!byMean),
        cell: (model) => score(model[feed.score.field]),
      },
      models.some(mean) && { name: "Mean over seeds", kind: scores(byMean), cell: mean },
      ...expenses.map((measure) => ({
        name: axisTitle(measure),
        kind: "number",
        cell: (model) => expense(model[measure.field]),
      })),
    ],
    models,
    (model) => ({ "aria-current": model.id === state.selected && "true" }),
  );
}

/** Why a finalist with a better mean may stand below another. */
const seedsNote = ({ job, finalists }) =>
  job.spec.retrain === "close" &&
  finalists.some(({ retrained, members }) => !members && retrained?.seeds < job.spec.seeds) &&
  h("p.note", "Only the leading finalists get all seeds, and they come first.");

export function frontTab(feed, query) {
  const state = {
    budget: Number(query.get("budget")) || null,
    zoomed: query.has("zoom"),
    picked: query.get("model"),
    rival: null,
  };
  const panel = modelPanel(feed);
  const plot = frontChart(feed, state, feed.signal, choose);
  const budget = budgetControls(feed, state, (value) => change({ budget: value, picked: null }));
  const [key, tables, waiting, remark] = [h("div"), h("div.stack"), h("div"), h("div")];
  const compare = comparison(feed, query.get("against"), (rival) => {
    state.rival = rival;
    update();
    plot.redraw();
  });

  function choose(picked, reveal) {
    change({ picked });
    if (reveal) panel.element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  function change(changes) {
    Object.assign(state, changes);
    remember({ model: state.picked, budget: state.budget, zoom: state.zoomed && "1" });
    update();
    plot.mark();
  }

  function update() {
    const hasModels = feed.trials.some((trial) => trial.models);
    body.hidden = !hasModels;
    patch(
      waiting,
      !hasModels &&
        card(
          null,
          isLive(feed.job)
            ? empty(
                "Waiting for the first trial",
                "Models appear here as soon as a worker has trained them.",
              )
            : empty("No models", "No trial of this job succeeded."),
        ),
    );
    if (!hasModels) return;
    const best = bestWithin(feed, state.budget);
    state.selected = state.picked ?? best?.id;
    const within = state.budget ? ` within ${budgetText(feed, state.budget)}` : "";
    const better = passedOver(feed, state.budget, best);
    patch(
      remark,
      better &&
        h(
          "p.notice.warning",
          h("button.link", { type: "button", onclick: () => choose(better.id) }, better.id),
          better.text,
        ),
    );
    panel.show(
      state.selected,
      state.selected === best?.id &&
        `Best${better && state.budget ? " kept" : ""}${within || (feed.result ? "" : " so far")}`,
      `No model on the front is${within || " within the job's limit"}.`,
    );
    budget.update();
    const hasOthers = feed.finalists.some(({ id }) => !feed.front.some((model) => model.id === id));
    patch(
      key,
      legend([
        ["on-front", "Front"],
        hasOthers && ["finalist", "Other finalists"],
        feed.baselines.length > 0 && ["baseline", "Baselines"],
        state.rival && ["rival", `Front of ${state.rival.id}`],
        ["cloud", "All models"],
      ]),
    );
    const timing =
      !feed.result || feed.result.timed_alone === false ? ", with estimated times" : "";
    const compared = [...feed.finalists, ...feed.baselines.map(([, model]) => model)];
    patch(
      tables,
      card(
        ["On the front", h("small", counted(feed.front.length, "model"), timing)],
        h("div.long", modelsTable(feed, feed.front, state, choose)),
      ),
      compared.length > 0 &&
        card(
          ["Finalists and baselines", h("small", "validation scores, retrained with fresh seeds")],
          modelsTable(feed, compared, state, choose, true),
          seedsNote(feed),
        ),
    );
  }

  function onchange({ target }) {
    budget.number.value = "";
    remember({ expense: target.value });
    change({ budget: null });
    feed.reload(target.value);
  }
  const zoom = h("input", { type: "checkbox", checked: state.zoomed });
  zoom.addEventListener("change", () => {
    change({ zoomed: zoom.checked });
    plot.redraw();
  });
  const tools = h(
    "div.tools",
    key,
    h("label", zoom, "Zoom to the front"),
    compare.element,
    h(
      "select",
      { "aria-label": "Horizontal axis", onchange },
      feed.measures
        .slice(1)
        .map((measure) =>
          h("option", { value: measure.field, selected: measure === feed.expense }, measure.label),
        ),
    ),
  );
  const body = h(
    "div.front-layout",
    card(null, tools, plot.element, compare.caveat, budget.element, remark),
    panel.element,
    tables,
  );
  feed.on("trials", () => {
    update();
    plot.redraw();
  });
  update();
  return [waiting, body];
}
