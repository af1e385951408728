// Every model by score and expense, with the front as a staircase.

import { fill, svg } from "../dom.js";
import { axisTitle, measured, score } from "../format.js";
import {
  axes,
  betterUp,
  chart,
  dot,
  extent,
  inner,
  nearest,
  path,
  scale,
  scoreTitle,
  steps,
} from "./frame.js";

const MOST_DOTS = 20_000;
const LABEL =
  "Models by score and expense. Left and right move along the front; up and down, among all models.";

function paintDots(pen, xs, ys) {
  const [alpha, radius] = xs.length > 500 ? [0.35, 2] : [0.6, 3.5];
  pen.globalAlpha = alpha;
  xs.forEach((x, at) => dot(pen, x, ys[at], radius));
}

/** Counting into pixels is several times as fast as drawing 100,000 shapes. */
function paintDensity(pen, xs, ys, width, height) {
  const image = new ImageData(Math.ceil(width / 2), Math.ceil(height / 2));
  for (let at = 0; at < xs.length; at++) {
    if (Number.isNaN(xs[at])) continue;
    const alpha = 4 * ((ys[at] >> 1) * image.width + (xs[at] >> 1)) + 3;
    image.data[alpha] += image.data[alpha] ? (255 - image.data[alpha]) / 10 : 70;
  }
  const stencil = new OffscreenCanvas(image.width, image.height);
  stencil.getContext("2d").putImageData(image, 0, 0);
  pen.drawImage(stencil, 0, 0, 2 * image.width, 2 * image.height);
  pen.globalCompositeOperation = "source-in";
  pen.fillRect(0, 0, width, height);
}

/** With a third objective, or against another expense, some of a front lies below its stairs. */
function staircase(points, right) {
  const corners = [];
  for (const point of points.toSorted(([one], [other]) => one - other))
    if (!corners.length || point[1] <= corners.at(-1)[1]) corners.push(point);
  return corners.length ? steps([...corners, [right, corners.at(-1)[1]]]) : null;
}

/** `state` has `selected` (an id), `budget`, `zoomed` and `rival`. The first two need only `mark`. */
export function frontChart(feed, state, signal, onChoose) {
  // Models with a document come first: the front, by rising expense, then finalists and baselines.
  let [ids, scores, expenses, xs, ys] = [[], [], [], [], []];
  let named, frontSize, area, x, y;
  const plot = chart(
    "front-chart",
    { role: "application", tabindex: 0, "aria-label": LABEL },
    signal,
    draw,
  );
  const idAt = (at) => (at < named.length ? ids[at] : ids[at].prefix + (at - ids[at].start));

  function gather() {
    const [{ field }, expense] = [feed.score, feed.expense.field];
    const front = feed.front.toSorted((one, other) => one[expense] - other[expense]);
    const others = feed.finalists.filter(({ id }) => !front.some((model) => model.id === id));
    named = [...front, ...others, ...feed.baselines.map(([, model]) => model)];
    frontSize = front.length;
    [ids, scores, expenses] = ["id", field, expense].map((name) =>
      named.map((model) => model[name]),
    );
    for (const trial of feed.points.values()) {
      const owner = { prefix: trial.prefix, start: ids.length };
      ids.push(...trial.scores.map(() => owner));
      scores.push(...trial.scores);
      expenses.push(...trial.expenses);
    }
  }

  function draw({ width, height, back, pen, colour }) {
    gather();
    if (!ids.length) return;
    const shown = state.zoomed && named.length ? named.length : ids.length;
    area = inner(width, height);
    const inSight = (values, { field }) =>
      extent([
        ...values.slice(0, shown),
        ...(state.rival?.front ?? []).map((model) => model[field]),
      ]);
    x = scale(inSight(expenses, feed.expense), [area.left, area.right], {
      log: true,
      padding: 0.05,
    });
    y = scale(inSight(scores, feed.score), betterUp(feed.score, area.bottom, area.top), {
      spacing: 45,
      padding: 0.05,
    });
    [xs, ys] = [Float32Array.from(expenses, x), Float32Array.from(scores, y)];
    fill(back, axes(area, x, y, `${axisTitle(feed.expense)}, logarithmic`, scoreTitle(feed.score)));

    const { left, right, top, bottom } = area;
    xs.forEach((at, row) => {
      if (at < left || at > right || ys[row] < top || ys[row] > bottom) xs[row] = NaN;
    });
    pen.fillStyle = colour("cloud");
    const paint = ids.length > MOST_DOTS ? paintDensity : paintDots;
    paint(pen, xs.subarray(named.length), ys.subarray(named.length), width, height);
    mark();
  }

  function selectedIndex() {
    const isNamed = named.findIndex(({ id }) => id === state.selected);
    if (isNamed >= 0 || !state.selected) return isNamed;
    const prefix = state.selected.replace(/\d+$/, "");
    const start = ids.findIndex((owner) => owner.prefix === prefix);
    return start < 0 ? -1 : start + Number(state.selected.slice(prefix.length));
  }

  function mark() {
    if (!area) return;
    const { left, right, top, bottom } = area;
    const pointsOf = (front) =>
      front.map((model) => [x(model[feed.expense.field]), y(model[feed.score.field])]);
    const stairs = staircase(pointsOf(named.slice(0, frontSize)), right);
    const rival = state.rival && pointsOf(state.rival.front);
    const limit = state.budget ? Math.max(left, Math.min(right, x(state.budget))) : null;
    const chosen = selectedIndex();
    const firstBaseline = named.length - feed.baselines.length;
    const dots = named.slice(0, firstBaseline).map((_, at) =>
      svg(`circle.${at < frontSize ? "on-front" : "finalist"}`, {
        cx: xs[at],
        cy: ys[at],
        r: 4.5,
      }),
    );
    fill(
      plot.front,
      stairs &&
        svg("path.shade", { d: `${path([[stairs[0][0], bottom], ...stairs, [right, bottom]])}Z` }),
      rival &&
        svg(
          "g.rival",
          svg("path.stairs", { d: path(staircase(rival, right)) }),
          rival.map(([cx, cy]) => svg("circle", { cx, cy, r: 3.5 })),
        ),
      stairs && svg("path.stairs", { d: path(stairs) }),
      dots.slice(frontSize),
      dots.slice(0, frontSize),
      named.map(
        ({ members }, at) =>
          members?.length > 0 &&
          xs[at] >= 0 &&
          svg("text.blend", { x: xs[at], y: ys[at] - 13, "text-anchor": "middle" }, "blend"),
      ),
      feed.baselines.map(([name], number) => {
        const at = firstBaseline + number;
        return svg(
          "g.baseline",
          { transform: `translate(${xs[at]} ${ys[at]})` },
          svg("path", { d: "M0-7 7 0 0 7-7 0Z" }),
          svg("text", { x: 11, y: 13 }, name),
        );
      }),
      limit &&
        svg(
          "g.budget",
          svg("rect", { x: limit, y: top, width: right - limit, height: bottom - top }),
          svg("line", { x1: limit, x2: limit, y1: top, y2: bottom }),
        ),
      xs[chosen] >= 0 && svg("circle.chosen", { cx: xs[chosen], cy: ys[chosen], r: 9 }),
    );
  }

  function under(event) {
    const point = plot.pointer(event);
    const reach = event.pointerType === "touch" ? 22 : 10;
    const marked = nearest(xs, ys, point, reach, (at) => at < named.length);
    return marked >= 0 ? marked : nearest(xs, ys, point, reach);
  }

  /** The model that a key leads to. */
  function neighbour(key) {
    const from = Math.max(selectedIndex(), 0);
    const front = [...Array(frontSize).keys()];
    const isOnFront = from < frontSize;
    const beyond = (sign) =>
      nearest(xs, ys, [xs[from], ys[from]], Infinity, (at) => sign * (ys[at] - ys[from]) > 1);
    return {
      ArrowLeft: () => front.findLast((at) => (isOnFront ? at < from : xs[at] < xs[from])),
      ArrowRight: () => front.find((at) => (isOnFront ? at > from : xs[at] > xs[from])),
      ArrowUp: () => beyond(-1),
      ArrowDown: () => beyond(1),
      Home: () => front[0],
      End: () => front.at(-1),
    }[key];
  }

  plot.element.addEventListener("pointermove", (event) => {
    const at = under(event);
    plot.element.classList.toggle("pointing", at >= 0);
    if (at < 0) plot.explain();
    else
      plot.explain(
        xs[at],
        ys[at],
        `${score(scores[at])} at ${measured(expenses[at], feed.expense)}`,
        idAt(at),
      );
  });
  plot.element.addEventListener("click", (event) => {
    const at = under(event);
    if (at >= 0) onChoose(idAt(at));
  });
  plot.element.addEventListener("keydown", (event) => {
    const find = area && neighbour(event.key);
    if (!find) return;
    event.preventDefault();
    const at = find();
    if (at >= 0) onChoose(idAt(at));
  });
  return { element: plot.element, redraw: plot.redraw, mark };
}
