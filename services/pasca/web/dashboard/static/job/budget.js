// A limit on one expense, and the best model within it.

import { extent, scale } from "../charts/frame.js";
import { h, patch } from "../dom.js";
import { axisTitle, score, withUnit } from "../format.js";

const SLIDER_STEPS = 200;

export const budgetText = (feed, budget) =>
  withUnit(budget.toLocaleString("en", { maximumSignificantDigits: 15 }), feed.expense);

const meanMerit = (feed, model) => feed.merit((model.retrained ?? model)[feed.score.field]);

/** As `pasca export` chooses: finalists before the front, unless a baseline does better. */
export function bestWithin(feed, budget) {
  const fits = (model) => !budget || model[feed.expense.field] <= budget;
  const merit = (model) => meanMerit(feed, model);
  const baselines = budget && feed.result?.baselines_kept ? feed.baselines : [];
  return baselines
    .map(([, model]) => model)
    .filter(fits)
    .reduce(
      (best, model) => (!best || merit(model) > merit(best) ? model : best),
      [...feed.finalists, ...feed.front].find(fits),
    );
}

/** Of all the models in the chart, the {id, value} of the best score within a budget. */
function topScore(feed, budget) {
  let top = null;
  function consider(id, value, expense) {
    if (expense <= budget && (!top || feed.merit(value) > feed.merit(top.value)))
      top = { id, value };
  }
  for (const { prefix, scores, expenses } of feed.points.values())
    scores.forEach((value, at) => consider(prefix + at, value, expenses[at]));
  for (const [, model] of feed.baselines)
    consider(model.id, model[feed.score.field], model[feed.expense.field]);
  return top;
}

/** The {id, text} of the strongest baseline, if it beats `best` by their means over seeds. */
function betterBaseline(feed, best) {
  const merit = (model) => meanMerit(feed, model);
  const [name, model] = feed.baselines.reduce(
    (top, baseline) => (merit(baseline[1]) > merit(top[1]) ? baseline : top),
    [null, best],
  );
  const text = `, the baseline ${name}, validates better than the best model that was found.`;
  return name && { id: model.id, text };
}

/** If the chart shows a better score within the budget than `best` has: whose, and why it lost. */
export function passedOver(feed, budget, best) {
  if (!budget) return best ? betterBaseline(feed, best) : null;
  const top = topScore(feed, budget);
  const own = best?.[feed.score.field];
  // The chart's scores have four digits.
  if (!top || (best && feed.merit(top.value) - feed.merit(own) <= Math.abs(own) / 1000))
    return null;
  const isKept = [...feed.finalists, ...feed.front].some(({ id }) => id === top.id);
  let why = "it is not on the front, whose times are measured again and held to the job's limit";
  if (feed.baselines.some(([, { id }]) => id === top.id))
    why = feed.result.baselines_kept
      ? "its mean over fresh seeds is no better"
      : "it is a baseline, whose weights were not kept";
  else if (isKept) why = "finalists come first, by their mean over fresh seeds";
  else if (!feed.expense.optimised)
    why =
      `${feed.expense.label.toLowerCase()} was no objective of this search, ` +
      "so it is not on the front and its weights are not kept";
  return { id: top.id, text: ` scores ${score(top.value)} within this budget, but ${why}.` };
}

export function budgetControls(feed, state, onChange) {
  const range = () =>
    scale(
      extent([...feed.finalists, ...feed.front].map((model) => model[feed.expense.field])),
      [0, SLIDER_STEPS],
      { log: true, padding: 0.02 },
    );
  const number = h("input", {
    type: "number",
    min: 0,
    step: "any",
    placeholder: "none",
    id: "budget",
    value: state.budget,
  });
  const slider = h("input", { type: "range", max: SLIDER_STEPS, "aria-label": "Budget" });
  const label = h("label", { for: "budget" });
  number.addEventListener("input", () =>
    onChange(number.valueAsNumber > 0 ? number.valueAsNumber : null),
  );
  slider.addEventListener("input", () => {
    const budget =
      slider.valueAsNumber < SLIDER_STEPS
        ? Number(range().invert(slider.valueAsNumber).toPrecision(3))
        : null;
    number.value = budget ?? "";
    onChange(budget);
  });
  function update() {
    patch(label, axisTitle({ ...feed.expense, label: `${feed.expense.label} budget` }));
    if (document.activeElement !== slider)
      slider.value = state.budget ? range()(state.budget) : SLIDER_STEPS;
    slider.ariaValueText = state.budget ? budgetText(feed, state.budget) : "none";
  }
  return { element: h("div.budget-controls", label, slider, number), number, update };
}
