// Numbers and times in words.

import { now } from "./api.js";
import { h } from "./dom.js";

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const percent = (share) => `${number(100 * share, share < 0.01 ? 2 : 1)}%`;
export const millis = (ms) => (ms >= 1000 ? `${number(ms / 1000, 1)} s` : `${number(ms, ms < 10 ? 2 : 0)} ms`);
export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function stamp(ms) {
  const date = new Date(ms);
  const today = date.toDateString() === new Date(now()).toDateString();
  const day = today ? "" : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} `;
  return h("time", { datetime: date.toISOString(), title: date.toString() }, day + clock(ms));
}

function distance(ms) {
  const seconds = Math.round(Math.abs(ms - now()) / 1000);
  if (seconds < 2) return "now";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  const span = `${Math.round(seconds / size)} ${unit}`;
  return ms > now() ? `in ${span}` : `${span} ago`;
}

/** "3 min ago" or "in 40 s", kept up to date. */
export function relative(moment) {
  const date = new Date(moment);
  return h("time.relative", { datetime: date.toISOString(), title: date.toString() }, distance(+date));
}

setInterval(() => {
  for (const time of document.querySelectorAll("time.relative")) time.textContent = distance(Date.parse(time.dateTime));
}, 1000);
