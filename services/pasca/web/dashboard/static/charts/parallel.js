// Parallel coordinates: a line for each trial, from its score through its choices.

import { fill, svg } from "../dom.js";
import { choice, tick, title } from "../format.js";
import { betterUp, chart, extent, scale } from "./frame.js";

export const BEST_SHARE = 0.1;
const MOST_LABELS = 12;
const AXIS_GAP_REM = 6.5;
// The head says the most about a model. Its other fields follow in the order in which they act.
const LEADING = [
  "head",
  "transform_steps",
  "pre_steps",
  "pre_aggregator",
  "message_aggregator",
  "statistics",
  "paths",
  "label_steps",
  "blanks",
  "codes",
  "fastrp",
  "input_encoding",
  "correction",
];

/** The choices that differ between trials, each with its values in order. */
export function variedChoices(trials) {
  const order = (one, other) => (one < other ? -1 : 1);
  const names = Object.keys(trials[0]?.choices ?? {});
  return [...new Set([...LEADING.filter((name) => names.includes(name)), ...names])]
    .map((name) => [name, [...new Set(trials.map((trial) => trial.choices[name]))].sort(order)])
    .filter(([, values]) => values.length > 1);
}

export function parallelChart(feed, signal) {
  const label = "Each trial as a line through its choices. The table of trials holds the same.";
  const plot = chart(
    "parallel",
    { "aria-label": label },
    signal,
    ({ width, height, front, pen, colour }) => {
      const scoreOf = (trial) => trial.best[feed.score.field];
      const trials = feed.trials
        .filter((trial) => trial.best)
        .sort((one, other) => feed.merit(scoreOf(one) - scoreOf(other)));
      if (!trials.length) return;
      const [top, bottom] = [50, height - 10];
      const scores = scale(extent(trials.map(scoreOf)), betterUp(feed.score, bottom, top), {
        spacing: 45,
      });
      const columns = variedChoices(trials).map(([name, values]) => {
        const y = (value) =>
          bottom - 8 - (values.indexOf(value) / (values.length - 1)) * (bottom - top - 16);
        const every = Math.ceil(values.length / MOST_LABELS);
        // Trials that made the same choice are spread a little, so that their number shows.
        const place = (trial) => y(trial.choices[name]) + 8 * (((trial.number * 0.618) % 1) - 0.5);
        return { name: title(name), y, place, ticks: values.filter((_, at) => at % every === 0) };
      });
      // The score comes first, where it is in sight however many choices follow.
      columns.unshift({
        name: feed.score.label,
        y: scores,
        place: (trial) => scores(scoreOf(trial)),
        ticks: scores.ticks,
        said: tick,
      });
      const gap = (width - 90) / Math.max(columns.length - 1, 1);
      const x = (at) => 40 + at * gap;

      trials.forEach((trial, rank) => {
        const isBest = rank >= Math.floor(trials.length * (1 - BEST_SHARE));
        pen.strokeStyle = colour(isBest ? "accent" : "cloud");
        pen.globalAlpha = Math.min(
          isBest ? 0.9 : 0.3,
          (isBest ? 7 : 1.8) / Math.sqrt(trials.length),
        );
        pen.lineWidth = isBest ? 1.6 : 1;
        pen.beginPath();
        const ys = columns.map(({ place }) => place(trial));
        pen.moveTo(x(0), ys[0]);
        for (let at = 1; at < ys.length; at++) {
          pen.bezierCurveTo(x(at - 0.55), ys[at - 1], x(at - 0.45), ys[at], x(at), ys[at]);
        }
        pen.stroke();
      });
      fill(
        front,
        columns.map(({ name, y, ticks, said = choice }, at) =>
          svg(
            "g.axes.upright",
            svg("line", { x1: x(at), x2: x(at), y1: top, y2: bottom }),
            name
              .split(/ (.*)/, 2)
              .map((words, line) =>
                svg(
                  "text.axis-title",
                  { x: x(at), y: 14 + 15 * line, "text-anchor": "middle" },
                  words,
                ),
              ),
            ticks.map((value) => svg("text", { x: x(at) + 5, y: y(value) - 6 }, said(value))),
          ),
        ),
      );
    },
  );
  function redraw() {
    const axes = 1 + variedChoices(feed.trials.filter((trial) => trial.best)).length;
    plot.element.style.minWidth = `${AXIS_GAP_REM * axes}rem`;
    plot.redraw();
  }
  return { element: plot.element, redraw };
}
