import assert from "node:assert/strict";
import { test } from "node:test";
import { forbidden, has, ids, Inbox, missing, newApp, newEndpoint, own, pages, refused, send, svix, upsert } from "./harness.js";

// This runs first, while there is no other application.
test("applications are listed in pages, the oldest first, without the sources", async () => {
  has(await svix.application.list(), { data: [], iterator: null, done: true });
  const apps = [];
  for (let i = 0; i < 5; i++) apps.push(await newApp());
  await pages((page) => svix.application.list(page), apps);
  await pages((page) => svix.application.list({ ...page, order: "descending" }), apps.toReversed());

  await newEndpoint(apps[1]);
  await newEndpoint(apps[3], { disabled: true });
  const excludeAppsWithNoEndpoints = true;
  assert.deepEqual(ids(await svix.application.list({ excludeAppsWithNoEndpoints })), [apps[1], apps[3]]);
  assert.deepEqual(ids(await svix.application.list({ excludeAppsWithNoEndpoints, excludeAppsWithDisabledEndpoints: true })), [apps[1]]);
  await refused(svix.application.list({ limit: 251 }), 422, "query.limit");
  await refused(svix.application.list({ iterator: "nonsense" }), 422, "query.iterator");
});

test("an application is made, found by id or uid, changed and deleted", async () => {
  const settings = { name: "Åcme <b>", uid: "acme", throttleRate: 10, metadata: { plan: "gold" } };
  const app = await svix.application.create(settings);
  has(app, settings);
  assert.match(app.id, /^app_[0-9A-Za-z]{27}$/);
  assert.ok(Math.abs(app.createdAt - Date.now()) < 60_000);
  for (const ref of [app.id, "acme"]) assert.deepEqual(await svix.application.get(ref), app);

  await refused(svix.application.create(settings), 409, "conflict");
  assert.deepEqual(await svix.application.getOrCreate({ name: "Another name", uid: "acme" }), app);

  has(await svix.application.patch("acme", { name: "Acme" }), { ...settings, name: "Acme" });
  has(await svix.application.patch("acme", { throttleRate: null }), { throttleRate: null, metadata: { plan: "gold" } });
  has(await svix.application[upsert]("acme", { name: "Replaced" }), { id: app.id, uid: "acme", name: "Replaced", metadata: {} });

  await svix.application.delete("acme");
  await missing(svix.application.get(app.id));
  await missing(svix.application.delete("acme"));
  await missing(send("acme"));
  assert.notEqual((await svix.application[upsert]("acme", { name: "Again" })).id, app.id);
});

test("a deleted application's uid brings nothing of it back", async () => {
  await svix.application.create({ name: "First", uid: "reused" });
  await newEndpoint("reused", { uid: "main" });
  const message = await send("reused", { eventId: "once" });
  await svix.application.delete("reused");
  await svix.application.create({ name: "Second", uid: "reused" });
  await missing(svix.endpoint.get("reused", "main"));
  for (const ref of [message.id, "once"]) await missing(svix.message.get("reused", ref));
});

test("a bad application is refused, naming the field", async () => {
  await refused(svix.application.create({ name: "" }), 422, "body.name");
  for (const uid of ["with space", "app_1", "source.mine", "x".repeat(257)]) {
    await refused(svix.application.create({ name: "A", uid }), 422, "body.uid");
  }
});

test("a repeat under one idempotency key gets the first answer, unless that was an error", async () => {
  const create = (name) => svix.application.create({ name }, { idempotencyKey: "one-application" });
  await refused(create(""), 422, "body.name");
  const [first, ...others] = await Promise.all([create("A"), create("B"), create("C")]);
  assert.deepEqual(others, [first, first]);
});

test("a source's application can be read, and neither sent into nor changed", async () => {
  const { id, uid } = await svix.application.get("source.github");
  await svix.eventType.create({ name: "forged", description: "", schemas: { 1: { examples: [{}] } } });
  for (const ref of [id, uid]) {
    await forbidden(send(ref));
    await forbidden(send(ref, { application: { name: "A", uid: ref } }));
    await forbidden(svix.endpoint.sendExample(ref, "app", { eventType: "forged" }));
    await forbidden(svix.application.delete(ref));
    await forbidden(svix.application.patch(ref, { uid: "mine" }));
    await forbidden(svix.application[upsert](ref, { name: "Mine", uid: "mine" }));
    await forbidden(svix.authentication.appPortalAccess(ref, {}));
    await refused(svix.endpoint.create(ref, { url: new Inbox().url }), 409, "conflict");
    await refused(svix.endpoint.patch(ref, "app", { url: new Inbox().url }), 409, "conflict");
    await refused(svix.endpoint.delete(ref, "app"), 409, "conflict");
  }
  assert.deepEqual(ids(await svix.message.list(uid)), []);
  await svix.eventType.delete("forged", { expunge: true });

  await refused(send("source.later", { application: { name: "A" } }), 422, "body.application.uid");
  await own("POST", "/source", { name: "later", provider: "none" });
  await forbidden(send("source.later"));
});
