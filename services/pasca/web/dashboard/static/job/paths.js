// The paths through linked tables that a job's models could read, and what each tells of the labels.

import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { card, table } from "../parts.js";

export function pathsCard(result) {
  if (!result?.paths?.length) return null;
  const counts = (result.best.members ?? [result.best]).map((each) => each.architecture.paths ?? 0);
  const read = result.paths.slice(0, Math.max(...counts));
  const name = (path) => [path.name, " ", read.includes(path) && h("span.badge.best", "read")];
  return card(
    "Which paths mattered",
    table(
      [
        { name: "Path", cell: name },
        { name: "Alone", cell: (path) => percent(path.alone), kind: "number" },
        { name: "Adds", cell: (path) => percent(path.added), kind: "number" },
        { name: "Columns", cell: (path) => count(path.columns), kind: "number wide" },
      ],
      result.paths,
    ),
    h(
      "p.note",
      "Shares of the held-out labels' variance that a linear model explains: with the path " +
        "alone, and on top of a row's own columns and the paths above. The best model reads those marked.",
    ),
  );
}
