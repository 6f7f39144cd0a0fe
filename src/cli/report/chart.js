// Draws a chart: its axes in SVG, and its marks on a canvas, which stays quick with any number of marks.
//
// A scale has two functions. `at` maps a value to 0..1, and `ticks(count)` returns about `count` values with their
// labels. A scale with `isWordy` set needs more room for each label.

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

/** Lists the multiples of `step` in a range. It multiplies, since adding a tiny step to a huge value would never end. */
function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return range(0, Math.min(50, Math.floor(high / step + 1e-9) - first + 1) || 0).map((at) => (first + at) * step);
}

function figure(value) {
  const size = Math.abs(value);
  const rounded = +value.toPrecision(12);
  return size >= 1e7 || (size > 0 && size < 1e-4) ? rounded.toExponential().replace("+", "") : String(rounded);
}

function linearScale(low, high, leastStep = 0) {
  const step = (count) => Math.max(leastStep, roundStep((high - low) / count));
  return {
    at: (value) => (value - low) / (high - low),
    ticks: (count) => multiples(step(count), low, high).map((value) => [value, figure(value)]),
  };
}

/** Widens a range, so that there is room around the values even if there is only one. */
function padded([low, high]) {
  const room = (high - low) * 0.04 || Math.abs(low) * 0.1 || 1;
  return [low - room, high + room];
}

function logScale(values) {
  const [low, high] = padded(values.map(Math.log10));
  const powers = (count) => multiples(Math.ceil((high - low) / count), low, high).map((power) => 10 ** power);
  const ticks = (count) =>
    high - low >= 2
      ? powers(count).map((value) => [value, figure(value)])
      : linearScale(10 ** low, 10 ** high).ticks(count / 2);
  return { at: (value) => (Math.log10(value) - low) / (high - low), ticks };
}

/** A scale whose values are indices into `names`. */
function namesScale(names) {
  const every = (count) => Math.ceil(names.length / Math.max(1, count));
  const ticks = (count) => names.map((name, at) => [at, clipped(name, 13)]).filter(([at]) => at % every(count) === 0);
  return { at: (index) => (index + 0.5) / names.length, ticks, isWordy: true };
}

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

/** A scale whose values are seconds after `origin`. */
function timeScale(low, high) {
  const ticks = (count) => {
    const least = (high - low) / count;
    const step =
      least <= 0.5 ? roundStep(least) : (TIME_STEPS.find((it) => it >= least) ?? 86400 * roundStep(least / 86400));
    const label = (time) => {
      if (time < 0) return `−${label(-time)}`;
      const parts = [
        [time / 86400, "d"],
        [(time % 86400) / 3600, "h"],
        [(time % 3600) / 60, "min"],
      ];
      const all = [...parts.map(([value, unit]) => [Math.floor(value), unit]), [+(time % 60).toFixed(3), "s"]];
      return (
        all
          .filter(([value]) => value)
          .flat()
          .join(" ") || "0"
      );
    };
    return multiples(step, low, high).map((time) => [time, label(time)]);
  };
  return { at: (time) => (time - low) / (high - low), ticks, isWordy: true };
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

function showTip(event, words) {
  const tip = Object.assign(section("tip"), { hidden: !words, textContent: words ?? "" });
  const [left, top] = [event.clientX + 14, event.clientY + 14];
  tip.style.left = `${Math.max(0, Math.min(left, innerWidth - 440))}px`;
  tip.style.top = `${top + tip.offsetHeight > innerHeight ? top - tip.offsetHeight - 28 : top}px`;
}

/** `show` takes a plot: the scales `x` and `y` with their titles, `draw(pen)`, and `tip(x, y)` for a pixel. */
class Chart {
  constructor(parent, label, height) {
    this.axes = svg("svg", {});
    this.canvas = h("canvas", { role: "img", ariaLabel: label });
    this.element = h("div", { className: "chart" }, this.axes, this.canvas);
    this.height = height;
    parent.append(this.element);
    this.canvas.onmousemove = (event) => showTip(event, this.plot.tip(event.offsetX, event.offsetY));
    this.canvas.onmouseleave = (event) => showTip(event);
    // The observer also makes the first drawing, once the neighbouring elements have taken their room.
    const redrawIfResized = () => {
      if (this.outer !== this.element.clientWidth) this.draw();
    };
    new ResizeObserver(redrawIfResized).observe(this.element);
  }

  show(plot) {
    this.plot = plot;
    this.element.style.height = `${this.height + (plot.xTitle ? 50 : 32)}px`;
    if (this.outer) this.draw();
  }

  x(value) {
    return this.plot.x.at(value) * this.width;
  }

  y(value) {
    return (1 - this.plot.y.at(value)) * this.height;
  }

  draw() {
    const { plot, height, canvas } = this;
    const sides = plot.y?.ticks(height / 36) ?? [];
    const top = 8;
    const left = plot.y ? 30 + 7 * Math.max(2, ...sides.map(([, label]) => label.length)) : 0;
    this.outer = this.element.clientWidth;
    const width = Math.max(1, this.outer - left);
    this.width = width;
    const text = (x, y, words, more) => svg("text", { x, y, "text-anchor": "middle", ...more }, words);
    const across = plot.x.ticks(width / (plot.x.isWordy ? 90 : 55)).flatMap(([value, label]) => {
      const x = this.x(value);
      const anchor = x + 3 * label.length > width + 20 ? "end" : "middle";
      return [svg("line", { x1: x, x2: x, y2: height + 4 }), text(x, height + 17, label, { "text-anchor": anchor })];
    });
    const up = sides.flatMap(([value, label]) => {
      const y = this.y(value);
      return [svg("line", { x1: -4, x2: width, y1: y, y2: y }), text(-7, y + 4, label, { "text-anchor": "end" })];
    });
    const titles = [
      text(width / 2, height + 35, plot.xTitle ?? ""),
      text(-height / 2, 11 - left, clipped(plot.yTitle ?? "", 40), { transform: "rotate(-90)" }),
    ];
    const floor = svg("line", { class: "axis", x2: width, y1: height, y2: height });
    this.axes.replaceChildren(svg("g", { transform: `translate(${left} ${top})` }, ...across, ...up, ...titles, floor));

    Object.assign(canvas.style, { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` });
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    plot.draw(pen);
  }

  /** Draws points, which have `x`, `y` and `colour`. Points that share a pixel and a colour are drawn once. */
  dots(pen, points) {
    const radius = points.length > 5000 ? 1.2 : points.length > 500 ? 2 : 3;
    const drawn = new Map();
    pen.globalAlpha = 0.7;
    for (const point of points) {
      const [x, y] = [this.x(point.x), this.y(point.y)];
      const pixel = Math.round(y) * 8192 + Math.round(x);
      if (drawn.get(pixel) === point.colour) continue;
      drawn.set(pixel, point.colour);
      pen.fillStyle = point.colour;
      if (radius < 2) {
        pen.fillRect(x - 1, y - 1, 2, 2);
      } else {
        pen.beginPath();
        pen.arc(x, y, radius, 0, 2 * Math.PI);
        pen.fill();
      }
    }
    pen.globalAlpha = 1;
  }

  /** Starts a path through pairs of values. */
  trace(pen, corners) {
    pen.beginPath();
    corners.forEach(([x, y]) => pen.lineTo(this.x(x), this.y(y)));
  }

  /** The point that is nearest to a pixel, if any is near. */
  nearest(points, x, y) {
    let best;
    let least = 12;
    for (const point of points) {
      const distance = Math.hypot(this.x(point.x) - x, this.y(point.y) - y);
      if (distance < least) {
        best = point;
        least = distance;
      }
    }
    return best;
  }
}
