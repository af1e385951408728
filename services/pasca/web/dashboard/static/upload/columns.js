// The first rows of the chosen files, and which of their columns are the ids and the label.

import { upload } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, counted, title } from "../format.js";
import { field } from "../forms/form.js";
import { option } from "../forms/schema.js";
import { notice, table } from "../parts.js";

const HEAD_BYTES = 2 ** 18;
// A file that cannot be cut, such as Parquet, is sent twice up to this size.
export const MOST_WHOLE_BYTES = 5e7;
const LINES = /\.(csv|tsv|tab|txt|jsonl|ndjson|edges|edgelist)$/i;
const NO_LABEL = "no label";
// By option: its label, its help, and the tables that may hold its column, the likeliest first.
const PICKS = {
  source: ["Source", "Each edge's first node.", ["edges"]],
  target: ["Target", "Each edge's second node.", ["edges"]],
  id: ["Id", "What the edges call each node.", ["nodes", "labels", "features"]],
  label: ["Label", "What a model learns to predict.", ["labels", "nodes"]],
};
export const COLUMN_OPTIONS = Object.keys(PICKS);

/** As much of a file as shows its first rows. */
export async function head(file) {
  if (file.size <= HEAD_BYTES) return file;
  if (LINES.test(file.name)) {
    const start = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
    // UTF-16 has two bytes for the end of a line.
    const end = start.lastIndexOf(10, -2) + 1;
    if (end && start.indexOf(10) + 1 < end)
      return file.slice(0, end + (start[end] === 0 && end % 2));
  }
  if (file.size <= MOST_WHOLE_BYTES) return file;
  throw new Error(`${file.name} has ${bytes(file.size)}, which is too much to look into first.`);
}

async function preview(inputs, options) {
  const body = new FormData();
  body.append("options", JSON.stringify(options));
  for (const { name, files } of inputs)
    if (files.length) body.append(name, await head(files[0]), files[0].name);
  return upload("/previews", body, () => {});
}

const rowsTable = ([role, { columns, hidden_columns, rows }]) =>
  h(
    "div.preview",
    h("h3", title(role), h("small", "The first rows")),
    table(
      columns.map(({ name }, at) => ({ name, cell: (row) => row[at] })),
      rows,
    ),
    hidden_columns > 0 &&
      h("p.note", `${counted(hidden_columns, "column")} in the middle of the table are not shown.`),
  );

/** A list of the real columns. `found` is the one that the server would take by itself. */
function picker(name, { columns, found }, earlier) {
  const isOffered = earlier === NO_LABEL || columns.some(({ reference }) => reference === earlier);
  const chosen = isOffered ? earlier : found[name];
  const element = h(
    "select",
    { name, required: true },
    !found[name] && option("", "Choose…"),
    columns.map((one) => option(one.reference, one.name, one.reference === chosen)),
    name === "label" &&
      !found.label &&
      option(NO_LABEL, "None: it is for predictions or embeddings", chosen === NO_LABEL),
  );
  return { element, found: found[name] };
}

/** `look()` shows the chosen files, `seen()` waits for that, and `read()` gives the options.
 * `others` are fields to show beside the lists. */
export function columnPickers(inputs, readOptions, others) {
  const [rows, fields] = [h("div.stack"), h("div.fields")];
  const element = h("div.stack", { hidden: true }, rows, fields);
  const picked = {};
  let [controls, looking, looks] = [{}, null, 0];

  function show(content, made) {
    controls = made;
    fill(rows, content);
    fill(
      fields,
      Object.entries(controls).map(([name, control]) =>
        field(PICKS[name][0], control.element, PICKS[name][1]),
      ),
      others,
    );
    element.hidden = false;
  }

  async function load() {
    const look = ++looks;
    if (!inputs.some(({ files }) => files.length)) return;
    try {
      const { tables } = await preview(inputs, readOptions());
      if (look !== looks) return;
      const made = Object.entries(PICKS).flatMap(([name, [, , roles]]) => {
        const holder = roles.map((role) => tables[role]).find(Boolean);
        return holder ? [[name, picker(name, holder, picked[name])]] : [];
      });
      show(Object.entries(tables).map(rowsTable), Object.fromEntries(made));
    } catch (error) {
      if (look !== looks) return;
      // The import itself has the last word, so the columns can still be typed.
      const typed = (name) => ({
        element: h("input", { name, placeholder: name, value: picked[name] }),
      });
      show(
        notice("warning", error.message),
        Object.fromEntries(COLUMN_OPTIONS.map((name) => [name, typed(name)])),
      );
    }
  }

  function read() {
    const differs = (name) => controls[name].element.value !== (controls[name].found ?? "");
    const ends = ["source", "target"].filter((name) => name in controls);
    // The server recognises the two ends only as a pair.
    const given = Object.keys(controls).filter((name) =>
      ends.includes(name) ? ends.some(differs) : differs(name),
    );
    return Object.fromEntries(
      given
        .map((name) => [name, controls[name].element.value.trim()])
        .filter(([, value]) => value && value !== NO_LABEL),
    );
  }

  fields.addEventListener("input", ({ target }) => (picked[target.name] = target.value));
  return { element, read, look: () => (looking = load()), seen: () => looking };
}
