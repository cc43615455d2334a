"use strict";

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);

/** The only way that run data enters the page: `append` makes text nodes of strings. */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function duration(seconds) {
  const short = (value) => String(Number(value.toPrecision(3)));
  if (seconds < 0.9995) return `${short(seconds * 1000)} ms`;
  if (seconds < 120) return `${short(seconds)} s`;
  return seconds < 7200 ? `${short(seconds / 60)} min` : `${short(seconds / 3600)} h`;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const STATES = { mixed: "some failed", idle: "no call" };
const stateName = (state) => STATES[state] ?? state;

/** Seconds since the run began, at a position on the timeline. */
function secondsAt(position) {
  const passed = run.folds.filter((fold) => fold.at + fold.width <= position + 1e-5);
  return passed.reduce((seconds, fold) => seconds + fold.seconds - fold.width, position);
}
