// Who is signed in, and what to offer them. The gateway enforces the same.

import { get } from "./api.js";

export const me = {};
export const may = {};

export async function identify() {
  const caller = await get("me");
  if (caller.role === "publisher") throw new Error("This is an agent's token. The console takes a person's.");
  const is = (...roles) => roles.includes(caller.role);
  Object.assign(me, caller);
  Object.assign(may, {
    look: true,
    kill: is("admin", "responder"),
    approve: is("admin", "approver"),
    appeal: is("admin", "responder", "approver"),
    exportTests: is("admin"),
    crossTenants: caller.is_operator,
    changePolicy: caller.is_operator && is("admin"),
  });
}
