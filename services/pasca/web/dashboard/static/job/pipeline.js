// An architecture in a line, and drawn as the stages that data passes through.

import { h, svg } from "../dom.js";
import { choice, COMBINATIONS, counted, percent, STATISTICS } from "../format.js";

const EXTRAS = { blanks: "blank marks", codes: "codes", fastrp: "FastRP" };
const extrasOf = (fields) => Object.keys(EXTRAS).filter((name) => fields[name]);

export const spread = (steps, aggregator) => `${counted(steps, "hop")} (${choice(aggregator)})`;
export const fieldsOf = (model) => ({ ...model.settings, ...model.architecture });
export const readsLabels = (model) =>
  (model.members ?? [model]).map(fieldsOf).some((one) => one.label_steps || one.correction);

/** False for a field that the others leave nothing to do, as `canonical` in architecture.py does. */
export function hasEffect(name, fields) {
  if (!("pre_steps" in fields)) return true;
  const isNetwork = fields.head !== "trees";
  const effects = {
    pre_aggregator: fields.pre_steps > 0,
    message_aggregator: fields.pre_steps > 0,
    hidden_size: fields.hidden_size > 0,
    dropout: !isNetwork || fields.transform_steps > 1,
    batch_size: isNetwork,
    class_weights: isNetwork,
    input_encoding: isNetwork,
    consistency: isNetwork,
    node_dropout: fields.consistency > 0,
  };
  return effects[name] ?? true;
}

const layersOf = ({ head, transform_steps }) =>
  `${transform_steps} ${head === "residual" ? "residual " : ""}layers`;

export function summary(model) {
  if (model.members) {
    return `a blend of ${model.members.map(({ share, id }) => `${percent(share)} ${id}`).join(", ")}`;
  }
  const fields = fieldsOf(model);
  if (!("pre_steps" in fields)) {
    return `${counted(fields.layers, "layer")} of ${fields.width} › ${fields.message} › ${fields.aggregation}`;
  }
  const {
    pre_steps,
    pre_aggregator,
    message_aggregator,
    transform_steps,
    post_steps,
    post_aggregator,
  } = fields;
  const combined = message_aggregator === "none" ? "" : `, ${message_aggregator}`;
  const inputs = [
    pre_steps && `${spread(pre_steps, pre_aggregator)}${combined}`,
    STATISTICS[fields.statistics],
    fields.paths && counted(fields.paths, "path"),
    fields.label_steps && `${counted(fields.label_steps, "hop")} of labels`,
    ...extrasOf(fields).map((name) => EXTRAS[name]),
  ];
  const network = transform_steps === 1 ? "linear" : layersOf(fields);
  return [
    inputs.filter(Boolean).join(" + "),
    fields.input_encoding === "quantile" && "quantiles",
    fields.head === "trees" ? `trees of depth ${transform_steps}` : network,
    fields.correction && `correction ${percent(fields.correction)}`,
    post_steps && spread(post_steps, post_aggregator),
  ]
    .filter(Boolean)
    .join(" › ");
}

const range = (length) => [...Array(length).keys()];
const glyph = (...marks) => svg("svg", { viewBox: "0 0 120 24", "aria-hidden": "true" }, marks);
const hops = (steps) =>
  glyph(
    svg("path", { d: `M115 12h${-11 * steps}` }),
    range(steps + 1).map((hop) => svg("circle", { cx: 115 - 11 * hop, cy: 12, r: 3.2 })),
  );
const layers = (depth) =>
  glyph(
    range(depth).map((layer) =>
      svg("rect", {
        x: 112 - 11 * layer,
        y: layer ? 1 : 6,
        width: 6,
        height: layer ? 22 : 12,
        rx: 2,
      }),
    ),
  );
const funnel = () =>
  glyph(
    svg("path", { d: "M88 2q14 0 27 10M88 12h27M88 22q14 0 27-10" }),
    svg("circle", { cx: 115, cy: 12, r: 3.2 }),
  );

const tree = () =>
  glyph(
    svg("path", { d: "M103 3l-8 9-5 9m5-9l4 9m4-18l8 9-4 9m4-9l5 9" }),
    svg("circle", { cx: 103, cy: 4, r: 3.2 }),
  );

/** Each stage is [name, detail, drawing]. */
function stages(fields) {
  if (!("pre_steps" in fields)) {
    return [
      fields.model === "ultra" && ["Represent relations", "on the graph of relations", funnel()],
      [
        "Pass messages",
        `${counted(fields.layers, "layer")} of ${fields.message}`,
        hops(Math.min(fields.layers, 10)),
      ],
      ["Aggregate", `${fields.aggregation}, ${fields.width} wide`, funnel()],
      ["Score each entity", "a small MLP", layers(2)],
    ].filter(Boolean);
  }
  // The aggregator's own name is what a space or an architecture takes.
  const detail = (steps, name) => [`${counted(steps, "hop")}: ${choice(name)} `, h("code", name)];
  const { pre_steps, message_aggregator: combination, transform_steps: depth, post_steps } = fields;
  return [
    pre_steps && ["Propagate features", detail(pre_steps, fields.pre_aggregator), hops(pre_steps)],
    pre_steps && ["Combine the hops", `${combination}: ${COMBINATIONS[combination]}`, funnel()],
    fields.statistics in STATISTICS && [
      "Describe the neighbours",
      STATISTICS[fields.statistics],
      funnel(),
    ],
    fields.paths && ["Follow links", `the first ${counted(fields.paths, "path")}`, hops(2)],
    fields.label_steps && [
      "Read known labels",
      `of other nodes, within ${counted(fields.label_steps, "hop")}`,
      hops(fields.label_steps),
    ],
    fields.blanks && ["Mark the blanks", "of numbers, dates and flags", funnel()],
    fields.codes && ["Look up codes", "how common each is, and its usual label", funnel()],
    fields.fastrp && ["Place it in the graph", "a FastRP embedding", hops(4)],
    fields.input_encoding === "quantile" && ["Even out long tails", "by quantiles", funnel()],
    fields.head === "trees"
      ? ["Boosted trees", `${counted(fields.epochs, "tree")} of depth ${depth}`, tree()]
      : [
          "Transform",
          depth === 1 ? "one linear layer" : `${layersOf(fields)}, ${fields.hidden_size} wide`,
          layers(depth),
        ],
    fields.correction && [
      "Correct by known errors",
      `${percent(fields.correction)} passes along an edge`,
      hops(10),
    ],
    post_steps && [
      "Propagate predictions",
      detail(post_steps, fields.post_aggregator),
      hops(post_steps),
    ],
  ].filter(Boolean);
}

export const pipeline = (model) =>
  h(
    "ol.pipeline",
    { "aria-label": "Architecture" },
    stages(fieldsOf(model)).map(([name, detail, drawing]) =>
      h("li", h("div", h("b", name), h("small", detail)), drawing),
    ),
  );
