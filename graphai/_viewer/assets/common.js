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
  if (seconds < 59.95) return `${short(seconds)} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes} min ${whole % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const STATES = { mixed: "some failed", idle: "no record", retried: "recovered" };
const stateName = (state) => STATES[state] ?? state;

/** Seconds since the run began, at a position on the timeline. */
function secondsAt(position) {
  const passed = run.folds.filter((fold) => fold.at + fold.width <= position + 1e-5);
  return passed.reduce((seconds, fold) => seconds + fold.seconds - fold.width, position);
}
