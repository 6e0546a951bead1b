// The kill panel.

import { get, poll, post } from "./api.js";
import { h, named, sync } from "./dom.js";
import { relative } from "./format.js";
import { describeTarget, killForm } from "./kill.js";
import { may, me } from "./me.js";
import { badge, button, card, dialog, dotted, empty, form, heading, submit, toast } from "./ui.js";

function confirmLift(kill) {
  const { scope, tenant, target, session } = kill;
  dialog("Lift this switch?", (close) =>
    form(
      async () => {
        const { lifted } = await post("switches/lift", { scope, tenant, target, session });
        toast(lifted.length ? "The switch is lifted." : "That switch was no longer set.");
        close();
      },
      h("p", "This lifts every switch on ", describeTarget(kill), ", in both modes. Runs that it stopped stay stopped."),
      h("div.actions", submit("Lift the switch"), button("Keep it", close, "", { "data-first": true })),
    ),
  );
}

function showSwitch(kill) {
  const isOurs = may.kill && (may.crossTenants || kill.tenant === me.tenant);
  return h(
    "article.item",
    h(
      "div",
      h("h3", badge(kill.mode === "stop" ? "stop" : "read-only"), " ", describeTarget(kill)),
      kill.reason && h("p", named(kill.reason)),
      h("p.muted.small", dotted(kill.by && ["Set by ", named(kill.by)], kill.expires ? ["Expires ", relative(kill.expires)] : "Until it is lifted")),
    ),
    isOurs && button("Lift", () => confirmLift(kill)),
  );
}

export function switchesPage(_, signal) {
  const list = h("div.list");
  poll(signal, 2000, async () => sync(list, await get("switches"), showSwitch, () => empty("No switch is set", "Agents run under the policy alone.")));
  return [
    heading("Kill switches", "A switch cuts open streams, voids approvals and refuses what follows, at once."),
    h(may.kill ? "div.halves" : "div", may.kill && card("Set a switch", null, killForm()), card("In force", null, list)),
  ];
}
