// Starting a job of any type, from a form that its schema describes.

import { go, remember } from "../address.js";
import { get, getAll, post } from "../api.js";
import { fill, h } from "../dom.js";
import { title } from "../format.js";
import { datasetPicker, datasetsPicker, ofKind } from "../forms/dataset-picker.js";
import { field, form, more } from "../forms/form.js";
import { withUpload } from "../forms/list-picker.js";
import { schemaFields } from "../forms/schema.js";
import { card, empty, heading, notice } from "../parts.js";
import { KINDS } from "./datasets.js";

const PURPOSES = {
  search: "Find the best trade-offs between accuracy and speed.",
  train: "Train one architecture, and tune it if you like.",
  fastrp: "Turn each node into a vector, without labels.",
  nbfnet_train: "Train NBFNet or ULTRA on a knowledge graph.",
  nbfnet_search: "Trade MRR against query time.",
  nbfnet_evaluate: "Rank held-out triples with a checkpoint.",
  nbfnet_predict: "Answer one query, or a list of them.",
};
// These stand beside the required fields and the pickers. The rest are folded away.
const COMMON = new Set([
  "trials",
  "time_limit",
  "objectives",
  "max_latency_ms",
  "metric",
  "tune",
  "dimension",
  "iteration_weights",
  "model",
  "epochs",
  "splits",
  "head",
  "tail",
  "relation",
  "top",
  "explain",
]);

// Beside `dataset`, the fields that hold the id of a data set, and its kind.
const DATASET_FIELDS = {
  checkpoint: "checkpoint",
  inference_graph: "triples",
  queries: "queries",
  candidates: "candidates",
};
const LISTS = ["queries", "candidates"];
const FIRST_VALUES = { arch: "pasca-v2" };

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function missing(kind, type, chosen) {
  const noun = KINDS[kind].toLowerCase();
  const back = new URLSearchParams({ type: type.name, dataset: chosen[type.reads] ?? "" });
  const href = `#/upload?${new URLSearchParams({ kind, back })}`;
  return card(
    null,
    empty(
      `This job needs a ${noun}`,
      kind === "checkpoint"
        ? "Upload a published one, or one that a link training has left."
        : "None has been uploaded yet.",
      h("a.button.primary", { href }, `Upload a ${noun}`),
    ),
  );
}

/** `chosen` has the data set of each kind, and `values` the other fields. Both outlast the form. */
function jobForm(type, datasets, chosen, values, signal) {
  const { name, reads, schema } = type;
  const kinds = [reads, ...(schema.required?.map((one) => DATASET_FIELDS[one] ?? []).flat() ?? [])];
  const lacking = kinds.find((kind) => !ofKind(datasets, kind).length);
  if (lacking) return missing(lacking, type, chosen);

  const picker = datasetPicker("dataset", ofKind(datasets, reads), chosen[reads]);
  picker.addEventListener("change", () => remember({ dataset: (chosen[reads] = picker.value) }));
  const pickers = Object.entries(DATASET_FIELDS).map(([one, kind]) => [
    one,
    (required) => {
      const list = datasetPicker(one, ofKind(datasets, kind), values[one], required);
      list.addEventListener("change", () => remember({ [one]: list.value }));
      const element = LISTS.includes(kind) ? withUpload(list, kind, datasets) : list;
      return { element, read: () => list.value || undefined };
    },
  ]);
  const graphs = ofKind(datasets, "triples");
  pickers.push(["more_graphs", () => datasetsPicker("more_graphs", graphs, values.more_graphs)]);
  const { type: _, dataset, ...properties } = schema.properties;
  const { fields, read } = schemaFields(
    { ...schema, properties },
    values,
    Object.fromEntries(pickers),
  );
  fields.sort((one, other) => other.isEssential - one.isEssential);
  const { true: main = [], false: folded = [] } = Object.groupBy(
    fields,
    (one) => one.isEssential || COMMON.has(one.name),
  );

  // A request that is sent again keeps its key, so that a lost answer makes no second job.
  const keys = new Map();
  async function submit() {
    const job = { type: name, dataset: picker.value, ...read() };
    const text = JSON.stringify(job);
    if (!keys.has(text)) keys.set(text, newKey());
    const { id } = await post("/jobs", job, { "Idempotency-Key": keys.get(text) });
    if (!signal.aborted) go(`#/jobs/${id}`);
  }
  const elements = (some) => some.map(({ element }) => element);
  return form(
    "Start",
    submit,
    h("div.fields", field("Data set", picker), elements(main)),
    more(
      "More options",
      elements(folded),
      folded.some(({ isGiven }) => isGiven),
    ),
  );
}

/** The fields of a job's spec that are not its type's defaults. */
function choicesOf({ spec }, { schema }) {
  const choices = Object.fromEntries(
    Object.entries(schema.properties)
      .filter(([name, usual]) => JSON.stringify(spec[name]) !== JSON.stringify(usual.default))
      .map(([name]) => [name, spec[name]]),
  );
  // Either number changes the default of `retrain`.
  if ("finalists" in choices || "seeds" in choices) choices.retrain = spec.retrain;
  return choices;
}

export async function newJobView({ query, signal }) {
  const [{ items: types }, datasets, earlier] = await Promise.all([
    get("/job-types", signal),
    getAll("/datasets", signal),
    query.has("like") && get(`/jobs/${encodeURIComponent(query.get("like"))}`, signal),
  ]);
  const typeNamed = (name) => types.find((type) => type.name === name);
  const values = { ...FIRST_VALUES, ...(earlier && choicesOf(earlier, typeNamed(earlier.type))) };
  for (const name in DATASET_FIELDS) values[name] = query.get(name) ?? values[name];

  const wanted = query.get("dataset") || earlier.spec?.dataset;
  const found = datasets.find(({ id, damage }) => id === wanted && !damage);
  const gone = [wanted, ...Object.keys(DATASET_FIELDS).map((name) => values[name])].filter(
    (id) => id && !datasets.some((dataset) => dataset.id === id && !dataset.damage),
  );
  const chosen = found ? { [found.kind]: found.id } : wanted ? { graph: "", triples: "" } : {};
  if (found?.kind in DATASET_FIELDS) {
    values[found.kind] = found.id;
    remember({ dataset: null, [found.kind]: found.id });
  }

  const reads = values.checkpoint ? "triples" : found?.kind;
  const first =
    typeNamed(query.get("type") ?? earlier?.type) ??
    types.find((type) => LISTS.some((list) => values[list] && list in type.schema.properties)) ??
    types.find((type) => type.reads === reads) ??
    types[0];
  const body = h("div", jobForm(first, datasets, chosen, values, signal));
  function onchange(type) {
    remember({ type: type.name });
    fill(body, jobForm(type, datasets, chosen, values, signal));
  }
  const choice = (type) =>
    h(
      "label",
      h("input", {
        type: "radio",
        name: "type",
        checked: type === first,
        onchange: () => onchange(type),
      }),
      h("b", title(type.name)),
      h("small", PURPOSES[type.name]),
    );
  return h(
    "div.stack.page-form",
    heading("New job", "A field that is left blank takes its default."),
    gone.map((id) => notice("warning", `There is no usable data set '${id}': choose another.`)),
    h("div.choices", { role: "radiogroup", "aria-label": "Job type" }, types.map(choice)),
    body,
  );
}
