// Draws charts with uPlot.
//
// An axis has `low` and `high`, and may have a `title`. It is linear unless it has `log`, `isTime` for seconds after
// `origin`, or `names` for values that are indices into those. With `whole`, its ticks are whole numbers.

function figure(value) {
  const size = Math.abs(value);
  const rounded = +value.toPrecision(12);
  return size >= 1e7 || (size > 0 && size < 1e-4) ? rounded.toExponential().replace("+", "") : String(rounded);
}

/** An axis with room around the values, even if there is only one. */
function around([low, high], log) {
  if (log) {
    const powers = around([low, high].map(Math.log10));
    return { low: 10 ** powers.low, high: 10 ** powers.high, log };
  }
  const room = Math.max((high - low) * 0.04, Math.abs(low) * 1e-9) || 1;
  return { low: low - room, high: high + room };
}

const namesAxis = (names) => ({ low: -0.5, high: names.length - 0.5, names, whole: true });

const WHOLE_STEPS = range(0, 10).flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power));
const MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => 60 * minutes);
const TIME_STEPS = [...WHOLE_STEPS.slice(0, 13).map((ms) => ms / 1000), 15, 30, ...MINUTES];
TIME_STEPS.push(...WHOLE_STEPS.map((days) => 86400 * days));

function tickLabel({ names, isTime }, value) {
  if (names) return clipped(names[value] ?? "", 13);
  if (!isTime) return figure(value);
  if (value < 0) return `−${tickLabel({ isTime }, -value)}`;
  const parts = [
    [Math.floor(value / 86400), "d"],
    [Math.floor((value % 86400) / 3600), "h"],
    [Math.floor((value % 3600) / 60), "min"],
    [+(value % 60).toFixed(3), "s"],
  ];
  return parts.flatMap((part) => (part[0] ? part : [])).join(" ") || "0";
}

/** Round numbers on a logarithmic axis: the closest set of which at most nine fit. */
function logTicks({ low, high }) {
  const powers = range(Math.floor(Math.log10(low)), Math.ceil(Math.log10(high)) + 1);
  const within = (factors) =>
    powers.flatMap((power) => factors.map((it) => Number(`${it}e${power}`))).filter((it) => it >= low && it <= high);
  const step = 10 ** Math.ceil(Math.log10((high - low) / 20));
  const even = range(0, 21).map((at) => (Math.ceil(low / step) + at) * step);
  const sets = [within([1, 2, 3, 4, 5, 6, 7, 8, 9]), within([1, 2, 5]), within([1])];
  const ticks = sets[0].length < 2 ? even.filter((it) => it <= high) : (sets.find((it) => it.length <= 9) ?? sets[2]);
  return ticks.filter((_, at) => at % Math.ceil(ticks.length / 9) === 0);
}

const themed = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

function uPlotAxis(axis, scale) {
  const isAcross = scale === "x";
  const rule = { stroke: themed("--rule"), width: 1 };
  const isWordy = axis.names || axis.isTime;
  return {
    scale,
    label: axis.title && clipped(axis.title, isAcross ? 80 : 40),
    labelSize: 18,
    labelFont: "12px sans-serif",
    font: "12px sans-serif",
    stroke: themed("--faint"),
    grid: rule,
    ticks: { ...rule, size: 4 },
    space: isAcross ? (isWordy ? 90 : 55) : 30,
    size: (_, labels) => (isAcross ? 26 : 14 + 7 * Math.max(2, ...(labels ?? []).map((label) => label.length))),
    values: (_, ticks) => ticks.map((value) => (value === null ? "" : tickLabel(axis, value))),
        ...(axis.log && { splits: () => logTicks(axis), filter: (_, ticks) => ticks }),
    ...(axis.isTime ? { incrs: TIME_STEPS } : axis.whole && { incrs: WHOLE_STEPS }),
  };
}

const uPlotScale = ({ low, high, log }) => ({
  time: false,
  auto: false,
  min: low,
  max: high,
  range: [low, high],
  distr: log ? 3 : 1,
});

function showTip(event, words) {
  const tip = Object.assign(section("tip"), { hidden: !words, textContent: words ?? "" });
  const [left, top] = [event.clientX + 14, event.clientY + 14];
  tip.style.left = `${Math.max(0, Math.min(left, innerWidth - 440))}px`;
  tip.style.top = `${top + tip.offsetHeight > innerHeight ? top - tip.offsetHeight - 28 : top}px`;
}

/** Groups points by their colour. Of those with one colour that would share a pixel, only the first is kept. */
function thinned(points, plot, width, height) {
  const share = ({ low, high, log }, value) =>
    log ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low);
  const pixel = ({ x, y }) =>
    Math.round((share(plot.y, y) * height) / 2) * 8192 + Math.round((share(plot.x, x) * width) / 2);
  const drawn = new Set();
  const isFirst = (point) => drawn.size < drawn.add(point.colour + pixel(point)).size;
  return groupBy(points.length > 2000 ? points.filter(isFirst) : points, ({ colour }) => colour);
}

/** The charts that are shown. Each is drawn once it has its width, and again when that changes. */
const charts = new Set();

/**
 * A plot has:
 * - `label`, in words for those who cannot see it, and the `height` of its area;
 * - the axes `x` and `y`, of which the second may be `hidden`;
 * - `dots`, each with `x`, `y` and `colour`, and `describe(dot)` for the tip of one;
 * - `lines`, each with `corners` as pairs of values and with the options of a series of uPlot;
 * - `paint(uplot)` for any other marks, and `tip(x, y, uplot)` for those;
 * - `zoom(from, to)` if it can be dragged over, and `click(dot)`.
 */
class Chart {
  constructor(parent, plot) {
    this.plot = plot;
    const height = plot.height + (plot.x.title ? 52 : 34);
    this.element = h("div", { className: "chart", role: "img", style: { height: `${height}px` } });
    const spans = [plot.x, plot.y].filter((axis) => !axis.hidden);
    const spanned = (axis) => `${axis.title ?? "time"} from ${axis.low.toPrecision(3)} to ${axis.high.toPrecision(3)}`;
    this.element.ariaLabel = [plot.label, ...spans.map(spanned)].join("; ");
    parent.append(this.element);
    this.observer = new ResizeObserver(() => this.uplot?.width !== this.element.clientWidth && this.draw(height));
    this.observer.observe(this.element);
    charts.add(this);
  }

  /** Frees the charts that are no longer on the page. */
  static tidy() {
    for (const chart of [...charts].filter(({ element }) => !element.isConnected)) {
      chart.observer.disconnect();
      chart.uplot?.destroy();
      charts.delete(chart);
    }
  }

  draw(height) {
    const { x, y, dots = [], lines = [], paint, zoom } = this.plot;
    const width = this.element.clientWidth;
    const size = dots.length > 5000 ? 2.5 : dots.length > 500 ? 4 : 6;
    const ofDots = ([colour, points]) => ({
      corners: points.map(({ x, y }) => [x, y]),
      fill: colour,
      alpha: 0.75,
      paths: uPlot.paths.points(),
      points: { show: false, size, width: 0 },
    });
    const all = [...thinned(dots, this.plot, width, height)].map(ofDots).concat(lines);
    const facets = [{ scale: "x" }, { scale: "y" }];
    const selected = (uplot) => {
      const { left, width } = uplot.select;
      // A chart that is destroyed during a drag goes on listening to the mouse.
      if (width > 4 && uplot.root.isConnected) zoom(uplot.posToVal(left, "x"), uplot.posToVal(left + width, "x"));
    };
    const options = {
      mode: 2,
      width,
      height,
      padding: [8, 14, 0, y.hidden ? 6 : 0],
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, drag: { x: Boolean(zoom), y: false, setScale: false } },
      scales: { x: uPlotScale(x), y: uPlotScale(y) },
      axes: [uPlotAxis(x, "x"), { ...uPlotAxis(y, "y"), show: !y.hidden }],
      series: [
        {},
        { facets },
        ...all.map(({ corners, ...series }) => ({ facets, points: { show: false }, ...series })),
      ],
      hooks: { draw: paint ? [paint] : [], setSelect: zoom ? [selected] : [] },
    };
    const data = [[], ...all.map(({ corners }) => corners)].map((corners) =>
      [0, 1].map((at) => corners.map((it) => it[at])),
    );
    this.uplot?.destroy();
    this.uplot = new uPlot(options, [null, ...data], this.element);
    const { over } = this.uplot;
    over.onmousemove = (event) => showTip(event, this.tip(event));
    over.onmouseleave = (event) => showTip(event);
    over.onclick = (event) => [this.nearest(event)].filter(Boolean).forEach((dot) => this.plot.click?.(dot));
  }

  /** The dot that is nearest to the pointer, if any is near. */
  nearest({ offsetX, offsetY }) {
    let best;
    let least = 12;
    for (const dot of this.plot.dots ?? []) {
      const distance = Math.hypot(this.uplot.valToPos(dot.x, "x") - offsetX, this.uplot.valToPos(dot.y, "y") - offsetY);
      if (distance < least) [best, least] = [dot, distance];
    }
    return best;
  }

  tip(event) {
    const { plot, uplot } = this;
    if (plot.tip) return plot.tip(uplot.posToVal(event.offsetX, "x"), uplot.posToVal(event.offsetY, "y"), uplot);
    const dot = this.nearest(event);
    return dot && plot.describe(dot);
  }
}

/** A line that keeps each value until the next corner. */
const stepped = () => uPlot.paths.stepped({ align: 1 });
