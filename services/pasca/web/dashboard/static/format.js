// Numbers, times and field names as people read them.

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const upwards = (options) =>
  new Intl.NumberFormat("en", { ...options, maximumSignificantDigits: 3, roundingMode: "ceil" });
const [digitsUp, compactUp] = [upwards(), upwards({ notation: "compact" })];
const relative = new Intl.RelativeTimeFormat("en");
const NAMES = {
  arch: "Architecture",
  blanks: "Blank marks",
  blend: "Most models in a blend",
  codes: "Many-valued codes",
  correction: "Error correction",
  csv: "CSV",
  fastrp: "FastRP embedding",
  macro_f1: "Macro F1",
  mae: "Mean absolute error",
  label_steps: "Hops of labels",
  max_latency_ms: "Latency limit (ms)",
  micro_f1: "Micro F1",
  members: "Members of a blend",
  message_aggregator: "Hops combined by",
  mrr: "MRR",
  nbfnet_evaluate: "Link evaluation",
  nbfnet_predict: "Link prediction",
  nbfnet_search: "Link search",
  nbfnet_train: "Link training",
  post_aggregator: "Predictions spread by",
  post_steps: "Hops of predictions",
  pre_aggregator: "Features spread by",
  pre_steps: "Hops of features",
  r2: "R²",
  retrain: "Finalists that get all seeds",
  rmse: "Root mean squared error",
  roc_auc: "ROC AUC",
  sparsity: "One random entry in",
  statistics: "Neighbour statistics",
  train: "Training",
  transform_steps: "Layers or tree depth",
};
// How values spread over the edges in one hop, in the words of sgap/architecture.py.
export const AGGREGATORS = {
  aug_na: "random walk",
  symmetric: "GCN average",
  "ppr_0.1": "PageRank 10%",
  "ppr_0.2": "PageRank 20%",
  "ppr_0.3": "PageRank 30%",
  triangle: "triangles",
  neighbours: "neighbours' mean",
};
export const COMBINATIONS = {
  none: "the last hop alone",
  mean: "their mean",
  max: "their maximum",
  concat: "side by side",
  weighted: "nearer hops weigh more",
  adaptive: "a learned gate for each node",
};
export const STATISTICS = {
  degree: "degree",
  extremes: "degree, max, min",
  moments: "degree, max, min, sum, deviation",
};

export const count = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const brief = (value) => (Math.abs(value) >= 1e4 ? compact : digits).format(value);
/** An expense is rounded up, so that a budget of the number shown admits its model. */
export const expense = (value) => (value >= 1e4 ? compactUp : digitsUp).format(value);
export const withUnit = (text, { unit }) => `${text}${unit ? ` ${unit}` : ""}`;
export const measured = (value, measure) => withUnit(expense(value), measure);
export const axisTitle = ({ label, unit }) => (unit ? `${label} (${unit})` : label);

/** A score, which may be an error in any unit. */
export function score(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-3)) return value.toExponential(2);
  if (size >= 1000) return count(Math.round(value));
  return size >= 10 ? value.toPrecision(4) : value.toFixed(size && size < 0.01 ? 5 : 3);
}

/** A deviation, to the last digit of its mean. */
export function deviation(value, mean) {
  const decimals = score(mean).match(/^-?\d+\.(\d+)$/)?.[1].length;
  return decimals ? value.toFixed(decimals) : score(value);
}

/** A mark on an axis, short enough for its margin. */
export function tick(value) {
  const size = Math.abs(value);
  if (size >= 1e4)
    return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
  const rounded = Number(value.toPrecision(5));
  return size > 0 && size < 1e-3 ? rounded.toExponential() : String(rounded);
}

/** A choice of an architecture, in words. */
export const choice = (value) =>
  Object.hasOwn(AGGREGATORS, value) ? AGGREGATORS[value] : plain(value);

export function title(name) {
  if (Object.hasOwn(NAMES, name)) return NAMES[name];
  const words = name
    .replace(/^hits_at_/, "Hits@")
    .replace(/^val_/, "validation_")
    .replaceAll("_", " ");
  return words[0].toUpperCase() + words.slice(1);
}

// A message names an option as `name` or `name=value`. What it quotes is the user's own text.
const QUOTED = String.raw`'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"`;
const OPTION = new RegExp(
  `(?<!\\w)(?:${QUOTED})(?!\\w)|\`([a-z][\\w.]*)(?:=(${QUOTED}|[\\w.+-]+))?\``,
  "g",
);

export const optionsIn = (message) =>
  [...message.matchAll(OPTION)].map(([, name]) => name).filter(Boolean);

/** A message of the server, with its options as the forms label them. */
export const worded = (message) =>
  message.replace(OPTION, (text, name, value) => {
    if (!name) return text;
    const entry = { True: "yes", False: "no" }[value] ?? value?.replace(/^['"]|['"]$/g, "");
    return `“${title(name)}${value ? `: ${entry}` : ""}”`;
  });

/** Any value of a spec or a result, in full. */
export function plain(value) {
  if (value == null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(plain).join(", ") || "–";
  if (typeof value !== "object") return String(value);
  const fields = Object.entries(value).map(([name, inner]) => `${name}: ${plain(inner)}`);
  return fields.join("; ") || "–";
}

export function duration(seconds) {
  if (seconds < 9.95) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** `time` is in seconds since 1970, or in ISO 8601. */
export function ago(time) {
  const past = (Date.now() - new Date(typeof time === "number" ? time * 1000 : time)) / 1000;
  const [unit, size] =
    [
      ["day", 86400],
      ["hour", 3600],
      ["minute", 60],
    ].find(([, n]) => past >= n) ?? [];
  return unit ? relative.format(-Math.floor(past / size), unit) : "just now";
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${digits.format(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
