// The result of a job that has no front: a training, an embedding, an evaluation or a prediction.

import { get } from "../api.js";
import { projectionChart } from "../charts/projection.js";
import { fill, h } from "../dom.js";
import { brief, count, counted, deviation, duration, score, title } from "../format.js";
import { card, empty, figures, notice } from "../parts.js";
import { filesCard, listFiles } from "./details.js";
import { isLive } from "./feed.js";
import { approximation, linkCards } from "./links.js";
import { modelPanel } from "./model.js";
import { pathsCard } from "./paths.js";

const PROJECTION = "projection.json";

function headline(result) {
  const spread = (std) =>
    result.seeds > 1 &&
    std != null &&
    `± ${deviation(std, result.val_score)} over ${result.seeds} seeds`;
  if ("mrr" in result) {
    return [
      ["MRR", score(result.mrr), `± ${score(result.mrr_standard_error)} (standard error)`],
      ...["hits_at_1", "hits_at_3", "hits_at_10"].map((name) => [title(name), score(result[name])]),
      ["Triples ranked", count(result.triples), result.splits.join(" and ").replace("_", " ")],
    ];
  }
  if ("val_score" in result) {
    return [
      [`${title(result.metric)}, validation`, score(result.val_score), spread(result.val_std)],
      [`${title(result.metric)}, test`, score(result.test_score), spread(result.test_std)],
    ];
  }
  if (!("zero_rows" in result)) return [];
  return [
    ["Nodes", count(result.nodes)],
    ["Numbers for each node", count(result.dimension)],
    ["Random entries that are not zero", `1 in ${brief(result.sparsity)}`],
    ["Nodes left all zero", count(result.zero_rows), "No random entry reached them"],
    ["Took", duration(result.seconds)],
  ];
}

async function resultCards(feed) {
  const { result, path, signal } = feed;
  if (!result) {
    return card(
      null,
      isLive(feed.job)
        ? empty("No result yet", "It appears here when the job ends.")
        : empty("No result", "Resume the job to go on from where it stopped."),
    );
  }
  const files = await listFiles(feed);
  const projection =
    files.some(({ name }) => name === PROJECTION) &&
    (await get(`${path}/artifacts/${PROJECTION}`, signal));
  const numbers = headline(result);
  return [
    result.warnings?.map((warning) => notice("warning", warning)),
    approximation(result),
    numbers.length > 0 && card(null, figures(numbers)),
    linkCards(result),
    pathsCard(result),
    projection &&
      card(
        ["Projection", h("small", counted(projection.ids.length, "node"))],
        projectionChart(projection, signal),
      ),
    (!result.best || result.files) && files.length > 0 && filesCard(feed, files),
  ];
}

export async function resultTab(feed, query) {
  const [body, panel] = [h("div.stack"), modelPanel(feed)];
  let shownVersion;
  async function update() {
    const best = feed.front[0]?.id;
    const id = query.get("model") ?? best;
    panel.element.hidden = !id;
    if (id) panel.show(id, id === best && (feed.result ? "Best" : "Best so far"));
    if (shownVersion === feed.version) return;
    const version = (shownVersion = feed.version);
    const cards = await resultCards(feed);
    if (version === shownVersion) fill(body, cards);
  }
  feed.on("trials", () => update().catch(feed.fail));
  await update();
  return [body, panel.element];
}
