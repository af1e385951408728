// Fields for a JSON Schema. Each control is {element, read()}; undefined leaves the default.
// The server does the checking, so text that is no number is sent as it is: it may be "10m".

import { fill, h } from "../dom.js";
import { plain, title, worded } from "../format.js";
import { field } from "./form.js";
import { choiceLabel, HELP } from "./wording.js";

const CUSTOM = "custom…";
// Their default follows other fields, so they start blank and leave it to the server.
const DEPENDENT = new Set(["retrain"]);

export const option = (value, label = value, selected = false) =>
  h("option", { value, selected }, label);
const isNumeric = ({ type }) => type === "number" || type === "integer";
const isObject = (value) => value?.constructor === Object;

/** What was typed where JSON is needed. A form that is drawn again keeps it. */
class NotJson extends Error {
  constructor(name, text, cause) {
    super(`\`${name}\` is not JSON: ${cause.message}.`);
    this.text = text;
  }
}

function typed(text, schema) {
  const number = Number(text);
  // A large seed would lose digits as a JavaScript number.
  return isNumeric(schema) && Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : text;
}

function typing(tag, attributes, text, parse) {
  const element = h(tag, { ...attributes, autocomplete: "off", spellcheck: "false" });
  element.value = text ?? "";
  return { element, read: () => (element.value.trim() ? parse(element.value.trim()) : undefined) };
}

function json(name, given, placeholder = '{"field": "value"}') {
  const attributes = { name, rows: 2, placeholder };
  return typing(
    "textarea",
    attributes,
    isObject(given) || Array.isArray(given) ? JSON.stringify(given) : given?.text,
    (text) => {
      try {
        return JSON.parse(text);
      } catch (error) {
        throw new NotJson(name, text, error);
      }
    },
  );
}

/** One of `values`, or else what the control `custom` holds. */
function select({ name, required }, values, usual, given, custom) {
  const below = h("div");
  const onchange = () => fill(below, list.value === CUSTOM && custom.element);
  const isCustom = custom && given instanceof Object;
  const chosen = values.includes(given) ? given : usual;
  const list = h(
    "select",
    { name, required, onchange, "aria-label": custom && title(name) },
    usual == null && option("", required ? "Choose…" : "default"),
    values.map((value) => option(value, choiceLabel(name, value), !isCustom && value === chosen)),
    custom && option(CUSTOM, CUSTOM, isCustom),
  );
  onchange();
  const read = () =>
    list.value === CUSTOM ? custom.read() : values.find((value) => `${value}` === list.value);
  return { element: custom ? h("div.stack.tight", list, below) : list, read };
}

function list(attributes, schema, usual, given) {
  const item = schema.items ?? schema.prefixItems[0];
  const items = given == null ? null : [given].flat();
  if (item.enum) {
    const boxes = item.enum.map((value) =>
      h("input", {
        type: "checkbox",
        name: attributes.name,
        value,
        checked: (items ?? usual)?.includes(value),
      }),
    );
    const isChecked = (box) => box.checked;
    return {
      element: h(
        "div.checks",
        { role: "group" },
        boxes.map((box) => h("label", box, box.value)),
      ),
      read: () =>
        usual || boxes.some(isChecked)
          ? boxes.filter(isChecked).map((box) => box.value)
          : undefined,
    };
  }
  // Names may hold commas.
  if (!isNumeric(item) && !schema.prefixItems) {
    const lines = { ...attributes, rows: 1, placeholder: "One a line" };
    return typing("textarea", lines, items?.join("\n"), (text) => text.split(/\s*\n\s*/));
  }
  return typing("input", attributes, items?.join(", "), (text) =>
    text.split(/\s*,\s*/).map((part) => typed(part || "?", item)),
  );
}

function control(name, property, required, $defs, given) {
  const resolved = (schema) => (schema.$ref ? $defs[schema.$ref.split("/").pop()] : schema);
  const forms = (property.anyOf ?? [property]).map(resolved).filter(({ type }) => type !== "null");
  const [first] = forms;
  const usual = DEPENDENT.has(name) ? null : property.default;
  const attributes = { name, required, placeholder: usual == null ? null : plain(usual) };
  const object = forms.find(({ type }) => type === "object");
  // An object's presets, such as an architecture's, are named only in its description.
  const values =
    first.enum ?? (object && property.description?.match(/^One of (.+), or /)?.[1].split(", "));

  let custom = object && json(name, given);
  if (object?.properties) {
    const described = Object.entries(object.properties).map(([inner, schema]) => [
      inner,
      { description: HELP[inner], ...schema },
    ]);
    const { fields, read } = schemaFields(
      { ...object, properties: Object.fromEntries(described), $defs },
      isObject(given) ? given : {},
    );
    custom = {
      element: h(
        "div.fields.nested",
        fields.map(({ element }) => element),
      ),
      read,
    };
  }
  if (values) return select(attributes, values, usual, given, custom);
  if (custom) return custom;
  if (first.items?.$ref) return json(name, given, '[{"field": "value"}]');
  if (first.type === "array") return list(attributes, first, usual, given);
  if (first.type === "boolean" && usual == null)
    return select(attributes, [true, false], null, given);
  if (first.type === "boolean") {
    const element = h("input", { type: "checkbox", name, checked: given ?? usual });
    return { element, read: () => element.checked };
  }
  const inputmode = first.type === "integer" && "numeric";
  return typing("input", { ...attributes, inputmode }, given, (text) => typed(text, first));
}

/** Descriptions also serve the command line, which has files. */
const help = ({ description }) =>
  description &&
  worded(description)
    .replace(/, or a file (?:that|of) .*/, ", or your own.")
    .replace(" Repeatable.", "");

/** The fields start with the values in `given`, and what is typed is written back there.
 * `special[name](required)` makes a control in place of the usual one. */
export function schemaFields({ properties, required = [], $defs }, given = {}, special = {}) {
  const fields = Object.entries(properties).map(([name, property]) => {
    const isRequired = required.includes(name);
    const { element, read } =
      special[name]?.(isRequired) ?? control(name, property, isRequired, $defs, given[name]);
    function keep() {
      try {
        given[name] = read();
      } catch (notJson) {
        given[name] = notJson;
      }
    }
    element.addEventListener("input", keep);
    return {
      name,
      isEssential: isRequired || name in special,
      isGiven: given[name] != null,
      read,
      element: field(title(name), element, help(property)),
    };
  });
  return { fields, read: () => Object.fromEntries(fields.map(({ name, read }) => [name, read()])) };
}
