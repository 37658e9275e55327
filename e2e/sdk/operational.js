import assert from "node:assert/strict";
import { test } from "node:test";
import { eventTypes, has, ids, Inbox, missing, newApp, newEndpoint, setHeaders, signedBy, svix, upsert } from "./harness.js";

test("an operational endpoint is managed, and hears of a new endpoint", async () => {
  const api = svix.operationalWebhook?.endpoint ?? svix.operationalWebhookEndpoint;
  const inbox = new Inbox();
  const settings = { url: inbox.url, [eventTypes]: ["endpoint.created"] };
  const { id } = await api.create(settings);
  await api[upsert](id, { ...settings, description: "On call" });
  has(await api.get(id), { url: inbox.url, description: "On call" });
  assert.deepEqual(ids(await api.list()), [id]);
  await api[setHeaders](id, { headers: { "X-Team": "ops" } });
  has((await api.getHeaders(id)).headers, { "X-Team": "ops" });
  const old = await api.getSecret(id);
  await api.rotateSecret(id, {});
  const { key } = await api.getSecret(id);
  assert.notEqual(key, old.key);

  const endpoint = await newEndpoint(await newApp());
  let delivery;
  do delivery = await inbox.next(); // an earlier test's endpoint may be announced first
  while (JSON.parse(delivery.body).data.endpointId !== endpoint.id);
  signedBy(key, delivery);
  has(delivery.headers, { "x-team": "ops" });

  await api.delete(id);
  await missing(api.get(id));
});
