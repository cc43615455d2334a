// Only the lanes in sight are in the document, with one bar for each few pixels of a lane, so the
// cost of a frame does not grow with the run.

const ROW = 24;
const THINNEST = 4;
const scroller = byId("scroller");
const view = { from: 0, span: run.span, lanes: [], matches: new Set(), chosen: null };

run.lanes.forEach((lane) => (lane.calls = []));
run.calls.forEach((call) => run.lanes[call.lane].calls.push(call));

const longestName = run.lanes.reduce((most, lane) => Math.max(most, lane.label.length + 2 * lane.depth), 0);
scroller.style.setProperty("--names", `clamp(90px, ${20 + 6.5 * longestName}px, 18vw)`);
const anyDue = run.lanes.some((lane) => lane.due.length);
scroller.style.setProperty("--due", anyDue ? "96px" : "10px");
byId("due-legend").hidden = !anyDue;

// The last bar keeps its least width in sight.
const pixelsPerSecond = () => (byId("ticks").clientWidth - THINNEST) / view.span;

function placed(element, left, width) {
  element.style.left = `${left}px`;
  if (width !== undefined) element.style.width = `${width}px`;
  return element;
}

function folds(scale) {
  return run.folds.map((fold) => {
    const element = placed(make("div", "fold"), (fold.at - view.from) * scale, fold.width * scale);
    element.title = `No recorded call for ${duration(fold.seconds)}`;
    return element;
  });
}

function bar(call, scale) {
  const left = Math.max((call.start - view.from) * scale, -2);
  const right = Math.min((call.end - view.from) * scale, view.span * scale + 2 * THINNEST);
  const width = Math.max(right - left, THINNEST);
  const element = make("div", `bar ${call.state}`, width > 30 ? call.node : "");
  for (const name of ["critical", "superseded"]) element.classList.toggle(name, !!call[name]);
  element.classList.toggle("chosen", call === view.chosen);
  element.classList.toggle("faded", !view.matches.has(call));
  element.title = `${call.node}: ${stateName(call.state)}, ${duration(call.end - call.start)}`;
  element.dataset.call = call.id;
  element.onclick = () => chooseCall(call, false);
  for (const [at] of call.attempts ?? []) {
    element.append(placed(make("div", "setback"), (at - view.from) * scale - left));
  }
  return placed(element, left, width);
}

function bars(lane, scale) {
  const drawn = new Map(); // How far each look of bar reaches, so that a rare one is never hidden.
  const elements = [];
  for (const call of lane.calls) {
    if (call.end < view.from || call.start > view.from + view.span * 1.001) continue;
    const look = `${call.state} ${call.critical} ${view.matches.has(call)}`;
    const left = (call.start - view.from) * scale;
    const right = (call.end - view.from) * scale;
    if (call !== view.chosen && right < (drawn.get(look) ?? -Infinity)) continue;
    drawn.set(look, Math.max(right, left + THINNEST));
    elements.push(bar(call, scale));
  }
  return elements;
}

/** Round times, for each stretch between folds. */
function ticks(scale) {
  const [unit, name] = 80 / scale > 40 ? [60, "min"] : [1, "s"];
  const least = 80 / scale / unit;
  const power = 10 ** Math.floor(Math.log10(least));
  const round = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const digits = Math.max(0, -Math.floor(Math.log10(round) + 1e-9));
  const step = round * unit;
  const starts = [0, ...run.folds.map((fold) => fold.at + fold.width)];
  return starts.flatMap((start, index) => {
    const skipped = secondsAt(start) - start;
    const end = Math.min(run.folds[index]?.at ?? Infinity, view.from + view.span) - 40 / scale;
    const marks = [];
    let count = Math.ceil((Math.max(start, view.from) + skipped) / step);
    for (; count * step - skipped < end; count++) {
      const mark = make("div", "tick", `${(count * round).toFixed(digits)} ${name}`);
      marks.push(placed(mark, (count * step - skipped - view.from) * scale));
    }
    return marks;
  });
}

function draw() {
  const scale = pixelsPerSecond();
  if (!(scale > 0)) return;
  byId("lanes").style.height = `${view.lanes.length * ROW}px`;
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW) - 4);
  const rows = view.lanes.slice(first, first + Math.ceil(innerHeight / ROW) + 8).map((lane, index) => {
    const name = make("div", "name", lane.label);
    name.title = lane.label;
    name.style.paddingLeft = `${12 + 10 * Math.min(lane.depth, 8)}px`;
    const track = make("div", "track", ...folds(scale), ...bars(lane, scale));
    const element = make("div", (first + index) % 2 ? "lane odd" : "lane", name, track);
    if (lane.due.length) element.append(make("div", "due", `○ ${lane.due.join(", ")}`));
    element.style.top = `${(first + index) * ROW}px`;
    return element;
  });
  byId("lanes").replaceChildren(...rows);
  byId("ticks").replaceChildren(...folds(scale), ...ticks(scale));
}

function look(from, span) {
  view.span = span;
  view.from = Math.max(0, Math.min(from, run.span - span));
  draw();
}

/** Zooms about `anchor`, a position that stays where it is. */
function zoom(factor, anchor) {
  const inSight = view.chosen?.start >= view.from && view.chosen.start <= view.from + view.span;
  anchor ??= inSight ? view.chosen.start : view.from + view.span / 2;
  const span = Math.min(run.span, Math.max(view.span * factor, 1e-4));
  look(anchor - ((anchor - view.from) * span) / view.span, span);
}

function reveal(call) {
  const top = view.lanes.indexOf(run.lanes[call.lane]) * ROW;
  if (top < scroller.scrollTop || top > scroller.scrollTop + scroller.clientHeight - 2 * ROW) {
    scroller.scrollTop = top - scroller.clientHeight / 2;
  }
  const outside = call.end < view.from || call.start > view.from + view.span;
  look(outside ? call.start - view.span / 2 : view.from, view.span);
}

scroller.addEventListener("scroll", draw);
new ResizeObserver(draw).observe(scroller);
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("zoom-fit").onclick = () => look(0, run.span);

scroller.addEventListener("wheel", (event) => {
  if (event.ctrlKey || event.metaKey) {
    event.preventDefault();
    const offset = Math.max(0, event.clientX - byId("ticks").getBoundingClientRect().left);
    zoom(Math.exp(event.deltaY / 300), view.from + offset / pixelsPerSecond());
  } else if (event.deltaX) {
    look(view.from + event.deltaX / pixelsPerSecond(), view.span);
  }
}, { passive: false });

let grip = null;
scroller.addEventListener("pointerdown", (event) => (grip = { x: event.clientX, from: view.from }));
scroller.addEventListener("pointermove", (event) => {
  if (!event.buttons) grip = null;
  // A redraw replaces the bar under the pointer, so a shaky click must not cause one.
  if (grip && (grip.moved ||= Math.abs(event.clientX - grip.x) > 4)) {
    look(grip.from - (event.clientX - grip.x) / pixelsPerSecond(), view.span);
  }
});
