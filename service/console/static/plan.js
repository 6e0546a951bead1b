// Shows a plan so that what a person reads is what would run. Nothing in it is cut short or folded away.

import { countUnseen, h, named } from "./dom.js";
import { counted } from "./format.js";
import { code, notice } from "./ui.js";

const isNested = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);

/** Every value by its path. A key that could pass for a path is quoted. */
function leaves(value, path = "") {
  const entries = isNested(value) ? Object.entries(value) : [];
  if (!entries.length) return path ? [[path, value]] : [];
  return entries.flatMap(([key, inner]) => {
    if (Array.isArray(value)) return leaves(inner, `${path}[${key}]`);
    return leaves(inner, /^[\p{L}\p{N}_-]+$/u.test(key) ? `${path}${path && "."}${key}` : `${path}[${JSON.stringify(key)}]`);
  });
}

const showValue = (value) => (typeof value === "string" ? h("bdi.value.string", value) : h("span.value", JSON.stringify(value)));

function warnings(texts) {
  const all = texts.join("\n");
  const unseen = countUnseen(all);
  const mixes = (word) => /\p{sc=Latin}/u.test(word) && /[\p{sc=Cyrillic}\p{sc=Greek}]/u.test(word);
  const mixed = [...new Set(all.match(/\p{L}+/gu))].filter(mixes).slice(0, 5);
  return [
    unseen > 0 && notice("warn", h("strong", `This holds ${counted(unseen, "invisible character")}`), ", shown by code. They can hide or reorder text."),
    mixed.length > 0 && notice("warn", h("strong", "Look-alike letters: "), mixed.map((word) => [code(word), " "]), "mixes Latin with Cyrillic or Greek."),
  ];
}

export function showPlan({ tool, args, text }) {
  if (tool === null) return [warnings([text]), h("div.plan", h("div", showValue(text)))];
  const all = leaves(args);
  return [
    warnings([tool, ...all.flat().filter((part) => typeof part === "string")]),
    h("dl.plan", all.map(([path, value]) => h("div", h("dt", named(path)), h("dd", showValue(value)))), !all.length && h("div.muted", "No arguments")),
  ];
}

/** The values that differ between two plans, or null if none does. */
export function showChanges(before, after) {
  const [old, now] = [before, after].map(({ tool, args }) => new Map([["(tool)", tool], ...leaves(args)]));
  const changed = [...new Set([...old.keys(), ...now.keys()])].filter((path) => JSON.stringify(old.get(path)) !== JSON.stringify(now.get(path)));
  const row = (path) => h("div", h("dt", named(path)), h("dd", old.has(path) && h("del", showValue(old.get(path))), now.has(path) && h("ins", showValue(now.get(path)))));
  return changed.length ? h("dl.plan.changes", changed.map(row)) : null;
}
