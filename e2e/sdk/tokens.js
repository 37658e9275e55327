import assert from "node:assert/strict";
import { test } from "node:test";
import {
  attempts, client, forbidden, has, ids, Inbox, missing, newApp, newEndpoint, own, refused, send, setHeaders, signedBy, svix, unknownToken, upsert,
} from "./harness.js";

const portal = async (app, settings = {}) => client((await svix.authentication.appPortalAccess(app, settings)).token);
const message = { eventType: "invoice.paid", payload: {} };

/** A customer with one delivered message. */
async function customer() {
  const app = await newApp();
  const endpoint = await newEndpoint(app, { headers: { "X-Plain": "a-credential" } });
  const { id } = await send(app);
  await endpoint.next();
  return { app, endpoint, msg: id, attempt: (await attempts(app, id, 1))[0].id };
}

test("a portal token manages its own endpoints, and neither sends nor administers", async () => {
  const { app, endpoint, msg } = await customer();
  const access = await svix.authentication.appPortalAccess(app, {});
  assert.ok(access.url.endsWith(`/portal/#key=${access.token}`), access.url);
  const [me, inbox] = [client(access.token), new Inbox()];
  const { id } = await me.endpoint.create(app, { url: inbox.url });
  await me.endpoint.sendExample(app, id, { eventType: "invoice.paid" });
  signedBy((await me.endpoint.getSecret(app, id)).key, await inbox.next());
  await me.messageAttempt.resend(app, msg, endpoint.id);
  has((await endpoint.next()).headers, { "webhook-id": msg });
  assert.ok(ids(await me.message.list(app)).includes(msg));

  await forbidden(me.message.create(app, message));
  await forbidden(me.message.expungeContent(app, msg));
  await forbidden(me.application.list());
  await forbidden(me.application.patch(app, { name: "Mine" }));
  await forbidden(me.eventType.delete("invoice.paid"));
  await forbidden(me.authentication.appPortalAccess(app, {}));
});

test("another customer's id is refused in every position", async () => {
  const [mine, theirs] = [await customer(), await customer()];
  const me = await portal(mine.app);
  const state = () => Promise.all([
    svix.endpoint.list(theirs.app), svix.endpoint.getSecret(theirs.app, theirs.endpoint.id),
    svix.endpoint.getHeaders(theirs.app, theirs.endpoint.id), attempts(theirs.app, theirs.msg, 1),
  ]);
  const [before, url, headers] = [await state(), new Inbox().url, {}];
  const { endpoint: e, messageAttempt: a } = me;
  const byEndpoint = [
    (app, id) => e.get(app, id), (app, id) => e[upsert](app, id, { url }), (app, id) => e.patch(app, id, { url }),
    (app, id) => e.delete(app, id), (app, id) => e.getSecret(app, id), (app, id) => e.rotateSecret(app, id, {}),
    (app, id) => e.getHeaders(app, id), (app, id) => e[setHeaders](app, id, { headers }), (app, id) => e.patchHeaders(app, id, { headers }),
    (app, id) => e.getStats(app, id), (app, id) => e.sendExample(app, id, { eventType: "invoice.paid" }),
    (app, id) => a.listByEndpoint(app, id), (app, id) => a.listAttemptedMessages(app, id),
    (app, id) => a.resend(app, mine.msg, id), (app, id) => a.listByMsg(app, mine.msg, { endpointId: id }),
  ];
  const byMessage = [
    (app, id) => me.message.get(app, id), (app, id) => a.listByMsg(app, id), (app, id) => a.listAttemptedDestinations(app, id),
    (app, id) => a.get(app, id, theirs.attempt), (app, id) => a.resend(app, id, mine.endpoint.id),
  ];
  for (const [calls, id] of [[byEndpoint, theirs.endpoint.id], [byMessage, theirs.msg]]) {
    for (const call of calls) {
      await missing(call(mine.app, id));
      await forbidden(call(theirs.app, id));
    }
  }
  await missing(a.get(mine.app, mine.msg, theirs.attempt));
  for (const app of [theirs.app, "source.github", "nobody"]) {
    for (const call of [me.application.get(app), e.list(app), e.create(app, { url }), me.message.list(app)].map(forbidden)) await call;
  }
  const { iterator } = await svix.message.list(theirs.app);
  assert.deepEqual(ids(await me.message.list(mine.app, { iterator })), [mine.msg]);
  assert.deepEqual(await state(), before);
});

test("a read-only token sees no secret and changes nothing", async () => {
  const { app, endpoint, msg } = await customer();
  const operator = client((await own("POST", "/token", { name: "support", scope: "read" })).token);
  for (const me of [operator, await portal(app, { readOnly: true })]) {
    has(await me.endpoint.get(app, endpoint.id), { url: endpoint.url });
    assert.deepEqual(await me.endpoint.getHeaders(app, endpoint.id), { headers: {}, sensitive: ["X-Plain"] });
    await forbidden(me.endpoint.getSecret(app, endpoint.id));
    await forbidden(me.endpoint.rotateSecret(app, endpoint.id, {}));
    await forbidden(me.endpoint.patch(app, endpoint.id, { disabled: true }));
    await forbidden(me.messageAttempt.resend(app, msg, endpoint.id));
  }
  await forbidden(operator.endpoint.getSecret("source.github", "app"));
});

test("a portal token has only the capabilities and feature flags that it was given", async () => {
  const { app, endpoint } = await customer();
  await svix.eventType.create({ name: "beta.only", description: "", featureFlags: ["beta"] });
  const [viewer, tester] = [await portal(app, { capabilities: ["ViewEndpointSecret"] }), await portal(app, { featureFlags: ["beta"] })];
  has(await viewer.endpoint.getSecret(app, endpoint.id), { key: endpoint.key });
  await forbidden(viewer.endpoint.delete(app, endpoint.id));
  await missing(viewer.eventType.get("beta.only"));
  assert.ok(!ids(await viewer.eventType.list()).includes("beta.only"));
  assert.ok(ids(await tester.eventType.list()).includes("beta.only"));
  await refused(portal(app, { expiry: 1 }), 422, "body.expiry");
});

test("portal tokens end by logout, by session, all at once, and with their application", async () => {
  const [app, other] = ["made-by-portal", await newApp()];
  const leaving = await portal(app, { application: { name: "Made by the portal call", uid: app } });
  const [session, rest, bystander] = [await portal(app, { sessionId: "s1" }), await portal(app), await portal(other)];
  await leaving.authentication.logout();
  await unknownToken(leaving.application.get(app));
  await session.application.get(app);
  await svix.authentication.expireAll(app, { sessionIds: ["s1"] });
  await unknownToken(session.application.get(app));
  await rest.application.get(app);
  await svix.authentication.expireAll(app, {});
  await unknownToken(rest.application.get(app));
  await bystander.application.get(other);
  await svix.application.delete(other);
  await unknownToken(bystander.eventType.list());
});

test("a send-only token sends, has its own idempotency keys, and can be revoked", async () => {
  const app = await newApp();
  const { id, token } = await own("POST", "/token", { name: "backend", scope: "send" });
  const [me, key] = [client(token), { idempotencyKey: "shared" }];
  assert.notEqual((await me.message.create(app, message, key)).id, (await send(app, {}, key)).id);
  await forbidden(me.message.list(app));
  await forbidden(me.message.create("source.github", message));
  await own("DELETE", `/token/${id}`);
  await unknownToken(me.message.create(app, message));
});
