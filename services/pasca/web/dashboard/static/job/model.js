// One model: its scores, architecture, learning curve and settings, and its bundle.

import { download, get } from "../api.js";
import { learningCurve } from "../charts/lines.js";
import { fill, h, patch } from "../dom.js";
import { brief, counted, deviation, measured, percent, score } from "../format.js";
import { action, facts, figures, notice } from "../parts.js";
import { saveFile } from "./details.js";
import { evaluate, explain } from "./judging.js";
import { approximation, baselinesNote } from "./links.js";
import { fieldsOf, hasEffect, pipeline, readsLabels } from "./pipeline.js";
import { moreDownloads, predict } from "./using.js";

function downloadButton(feed, { id, checkpoint }, refusal) {
  if (checkpoint)
    return action("button.primary", "Download checkpoint", () => saveFile(feed, checkpoint));
  if (refusal) return [h("button", { disabled: true }, "Download bundle"), h("p.note", refusal)];
  return h(
    "div.actions.filled",
    action("button.primary", "Download bundle", () =>
      download(`/models/${id}/bundle`, `${id}.zip`),
    ),
    action("button", "Predict…", () => predict(feed, id)),
    action("button", "Evaluate…", () => evaluate(feed, id)),
    action("button", "Explain…", () => explain(feed, id)),
    action("button", "More downloads…", () => moreDownloads(feed, id)),
  );
}

// Trees read the settings of networks in their own way.
const TREE_SETTINGS = {
  dropout: "Rows hidden from a tree",
  epochs: "Trees",
  input_dropout: "Columns hidden from a split",
  patience: "Patience, in trees",
  weight_decay: "L2 penalty on leaves",
};
const hasTrees = (model) => model.architecture.head === "trees";

const settingsOf = (model) =>
  Object.entries(model.settings)
    .filter(([name, value]) => value != null && hasEffect(name, fieldsOf(model)))
    .map(([name, value]) => [(hasTrees(model) && TREE_SETTINGS[name]) || name, value]);

const curveOf = (model, curve) =>
  hasTrees(model) ? curve.map(({ epoch, ...rest }) => ({ trees: epoch, ...rest })) : curve;

const memberPart = (member) =>
  h(
    "div.member",
    h("h3", `${percent(member.share)} of the blend`, h("small", member.id)),
    pipeline(member),
    h("details", h("summary", "Settings"), facts(Object.fromEntries(settingsOf(member)))),
  );

function content(feed, { model, curve, why_no_bundle }, signal) {
  const { retrained } = model;
  const time = feed.measures.find(({ field }) => field === "latency_ms") ?? feed.expense;
  const expenses = feed.measures.slice(1).filter((measure) => measure !== time);
  function spread(part) {
    const [mean, std] = [retrained[`${part}_score`], retrained[`${part}_std`]];
    return retrained.seeds > 1 ? `${score(mean)}\xa0±\xa0${deviation(std, mean)}` : score(mean);
  }
  // A training's only seed is the model itself.
  const hasFreshSeeds = retrained?.seeds > (feed.result?.front ? 0 : 1);
  const assessment = feed.result?.best?.id === model.id && feed.result.assessment;
  const luck = (interval) => interval && `${interval.map(score).join(" to ")} by the split's luck`;
  const newNode = assessment?.new_node && `${brief(assessment.new_node.latency_ms)} ms for a new node`;
  const overview = [
    figures([
      ["Validation", score(model[feed.score.field]), luck(assessment?.intervals?.val_score)],
      model.test_score != null && ["Test", score(model.test_score), luck(assessment?.intervals?.test_score)],
      [time.label, measured(model[time.field], time), newNode],
    ]),
    assessment?.warnings?.map((warning) => notice("warning", warning)),
    hasFreshSeeds &&
      h(
        "p.note",
        `Over ${counted(retrained.seeds, "fresh seed")}: validation ${spread("val")}`,
        retrained.test_score != null && `, test ${spread("test")}`,
        ".",
      ),
    !feed.result?.approximate && approximation(model),
    baselinesNote(feed.result),
    model.members
      ? h(
          "p.note",
          `A blend: it averages the predictions of the ${counted(model.members.length, "model")} ` +
            "drawn here, and takes about as long as they do together.",
        )
      : pipeline(model),
    readsLabels(model) &&
      h("p.note", "It reads known labels, so a graph that it scores must have some too."),
    downloadButton(feed, model, why_no_bundle),
  ];
  const unsmoothed =
    model.architecture.post_steps > 0 && h("small", "Before predictions are propagated");
  const size = expenses.map((measure) => [measure.label, measured(model[measure.field], measure)]);
  const settings = model.members ? [] : settingsOf(model);
  return [
    h("div", overview),
    curve.length > 0 &&
      h("div", h("h3", "Learning curve", unsmoothed), learningCurve(curveOf(model, curve), signal)),
    ...(model.members ?? []).map(memberPart),
    h(
      "div",
      h("h3", model.members ? "Size of the whole blend" : "Settings and size"),
      facts(Object.fromEntries([...settings, ...size])),
    ),
  ];
}

/** `show(id, tag, otherwise)` may be called often: it asks the server only when it must. */
export function modelPanel(feed) {
  const [top, body] = [h("h2", { "aria-live": "polite" }), h("div.model-body")];
  let shown, loading;

  async function show(id, tag, otherwise) {
    const baseline = feed.baselines.find(([, model]) => model.id === id);
    patch(
      top,
      id ? h("code", id) : "No model",
      id && tag && h("span.badge.best", tag),
      baseline && h("span.badge.contrast", `Baseline ${baseline[0]}`),
    );
    const wanted = `${id ?? otherwise} ${feed.version}`;
    if (wanted === shown) return;
    shown = wanted;
    loading?.abort();
    loading = new AbortController();
    const signal = AbortSignal.any([loading.signal, feed.signal]);
    body.inert = Boolean(id);
    try {
      const detail = id && (await get(`/models/${encodeURIComponent(id)}`, signal));
      fill(body, detail ? content(feed, detail, signal) : h("p.quiet", otherwise));
    } catch (error) {
      if (signal.aborted) return;
      fill(body, notice("error", error.message));
    }
    body.inert = false;
  }
  return { element: h("section.card.model", { "aria-label": "Chosen model" }, top, body), show };
}
