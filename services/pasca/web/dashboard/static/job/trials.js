// The table of trials, and why some failed.

import { keeping, remember } from "../address.js";
import { variedChoices } from "../charts/parallel.js";
import { h, patch } from "../dom.js";
import {
  axisTitle,
  choice,
  count,
  counted,
  duration,
  expense,
  score,
  title,
  worded,
} from "../format.js";
import { badge, card, empty, notice, table } from "../parts.js";
import { hasEffect, spread } from "./pipeline.js";

const PAGE = 50;
const MOST_CAUSES = 5;

/** A training's seeds are numbered after its tuning trials. */
function nameOf({ type, spec }, number) {
  if (type !== "train") return `Trial ${number}`;
  return number > spec.tune ? `Seed ${number - spec.tune}` : `Tuning ${number}`;
}

/** Each has a `key`, and the `value` that it is sorted by. */
function columns(feed, trials) {
  const link = ({ number, best }) =>
    best
      ? h("a", { href: keeping(`#${feed.path}`, { model: best.id }) }, nameOf(feed.job, number))
      : nameOf(feed.job, number);
  const state = ({ state, error }) => [badge(state), error && h("small.cause", worded(error))];
  const measure = (one, shown, kind) => ({
    key: one.field,
    name: axisTitle(one),
    kind,
    value: (trial) => trial.best?.[one.field],
    cell: ({ best }) => (best ? shown(best[one.field]) : "–"),
  });
  const expenses = feed.measures.slice(1).filter(({ optimised }) => optimised);
  return [
    { key: "number", name: "Trial", kind: "pinned", value: (trial) => trial.number, cell: link },
    measure(feed.score, score, "number pinned"),
    { key: "state", name: "State", value: (trial) => trial.state, cell: state },
    ...expenses.map((one) => measure(one, expense, "number")),
    {
      key: "seconds",
      name: "Took",
      kind: "number",
      value: (trial) => trial.seconds,
      cell: (trial) => duration(trial.seconds),
    },
    ...variedChoices(trials).map(([key, values]) => ({
      key,
      name: title(key),
      kind: typeof values[0] === "number" ? "number" : "unbroken",
      value: (trial) => trial.choices[key],
      cell: ({ choices }) => (hasEffect(key, choices) ? choice(choices[key]) : "–"),
    })),
    trials.some(({ best }) => best?.post_steps) && {
      key: "post_steps",
      name: "Post-processing",
      kind: "unbroken",
      value: ({ best }) => best?.post_steps,
      cell: ({ best }) =>
        best ? (best.post_steps ? spread(best.post_steps, best.post_aggregator) : "none") : "–",
    },
  ].filter(Boolean);
}

function causes(trials) {
  const failures = Map.groupBy(
    trials.filter((trial) => trial.error),
    (trial) => trial.error,
  );
  return [...failures]
    .sort(([, one], [, other]) => other.length - one.length)
    .slice(0, MOST_CAUSES)
    .map(([cause, failed]) =>
      notice("warning", `${counted(failed.length, "trial")} failed: ${cause}`),
    );
}

export function trialsTab(feed, query) {
  const body = h("div.stack");
  // A key, with a minus sign for a falling order.
  let [sort, page] = [query.get("sort") ?? "number", Math.max(parseInt(query.get("page")) || 1, 1)];

  function show(newSort, newPage) {
    [sort, page] = [newSort, newPage];
    remember({ sort, page: page > 1 && page });
    update();
  }

  function sortable({ key, name, ...column }) {
    const [first, second] =
      key === feed.score.field && feed.score.higher_is_better ? [`-${key}`, key] : [key, `-${key}`];
    const onclick = () => show(sort === first ? second : first, 1);
    const order = { [key]: "ascending", [`-${key}`]: "descending" }[sort];
    return { ...column, sort: order, name: h("button.link", { type: "button", onclick }, name) };
  }

  function update() {
    const { trials } = feed;
    if (!trials.length)
      return patch(body, card(null, empty("No trials yet", "Each appears here when it ends.")));
    const all = columns(feed, trials);
    const { value } = all.find(({ key }) => key === sort.replace(/^-/, "")) ?? all[0];
    const sign = sort.startsWith("-") ? -1 : 1;
    // Trials without a value come last in either order.
    trials.sort(
      (one, other) =>
        (value(one) == null) - (value(other) == null) ||
        sign * ((value(one) > value(other)) - (value(one) < value(other))) ||
        one.number - other.number,
    );
    const pages = Math.ceil(trials.length / PAGE);
    page = Math.min(page, pages);
    const turn = (label, step) =>
      h(
        "button",
        {
          disabled: page + step < 1 || page + step > pages,
          onclick: () => show(sort, page + step),
        },
        label,
      );
    patch(
      body,
      h("div.stack.tight", causes(trials)),
      card(
        null,
        table(all.map(sortable), trials.slice((page - 1) * PAGE, page * PAGE)),
        h(
          "div.actions.spread",
          h("p.note", "Scores, expenses and post-processing are those of each trial's best model."),
          pages > 1 &&
            h(
              "div.actions",
              h("span.quiet", `Page ${count(page)} of ${count(pages)}`),
              turn("Previous", -1),
              turn("Next", 1),
            ),
        ),
      ),
    );
  }

  feed.on("trials", update);
  update();
  return body;
}
