import assert from "node:assert/strict";
import { createPublicKey, randomBytes, verify } from "node:crypto";
import { test } from "node:test";
import { has, Inbox, newApp, newEndpoint, notSignedBy, own, refused, send, signedBy, svix, until } from "./harness.js";

const newSecret = () => `whsec_${randomBytes(24).toString("base64")}`;
const deliver = async (app, inbox) => (await send(app), inbox.next());
const signatures = (delivery) => delivery.headers["webhook-signature"].split(" ");

test("each endpoint signs with its own secret, made for it or brought along", async () => {
  const [app, secret] = [await newApp(), newSecret()];
  const [made, brought] = [await newEndpoint(app), await newEndpoint(app, { secret })];
  assert.equal(brought.key, secret);
  const { id } = await send(app);
  for (const [endpoint, other] of [[made, brought], [brought, made]]) {
    const delivery = await endpoint.next();
    has(delivery.headers, { "webhook-id": id, "belay-event-type": "invoice.paid", "belay-attempt": "1", "content-type": "application/json" });
    signedBy(endpoint.key, delivery);
    notSignedBy(other.key, delivery);
  }
});

test("the svix-* headers are sent only with svix_headers", async () => {
  const app = await newApp();
  const { headers } = await deliver(app, await newEndpoint(app));
  for (const name of ["id", "timestamp", "signature"]) {
    assert.equal(headers[`svix-${name}`], process.env.BELAY_SVIX_HEADERS === "true" ? headers[`webhook-${name}`] : undefined);
  }
});

test("a rotation signs with both keys, and a grace of zero revokes all older ones at once", async () => {
  const app = await newApp();
  const endpoint = await newEndpoint(app);
  await svix.endpoint.rotateSecret(app, endpoint.id, {});
  const { key: second } = await svix.endpoint.getSecret(app, endpoint.id);
  assert.notEqual(second, endpoint.key);
  const during = await deliver(app, endpoint);
  for (const key of [endpoint.key, second]) signedBy(key, during);

  const third = newSecret();
  await svix.endpoint.rotateSecret(app, endpoint.id, { key: third, gracePeriodSeconds: 0 });
  const after = await deliver(app, endpoint);
  signedBy(third, after);
  for (const key of [endpoint.key, second]) notSignedBy(key, after);
  await refused(svix.endpoint.rotateSecret(app, endpoint.id, { key: "whsec_!" }), 422, "body.key");
});

test("the old key stops signing when its grace ends", async () => {
  const app = await newApp();
  const [endpoint, key] = [await newEndpoint(app), newSecret()];
  await svix.endpoint.rotateSecret(app, endpoint.id, { key, gracePeriodSeconds: 1 });
  const delivery = await until(() => deliver(app, endpoint), (d) => signatures(d).length === 1);
  signedBy(key, delivery);
  notSignedBy(endpoint.key, delivery);
});

// Neither library verifies v1a, so Node's own ed25519 does.
test("an ed25519 endpoint shows its public key, which verifies v1a, before and after a rotation", async () => {
  const [app, inbox] = [await newApp(), new Inbox()];
  const { id } = await own("POST", `/app/${app}/endpoint`, { url: inbox.url, signingAlgorithm: "ed25519" });
  const publicKey = async () => {
    const [, x] = (await svix.endpoint.getSecret(app, id)).key.match(/^whpk_(.+)/);
    return createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x: Buffer.from(x, "base64").toString("base64url") } });
  };
  const passes = (key, delivery) => {
    const content = Buffer.from(`${delivery.headers["webhook-id"]}.${delivery.headers["webhook-timestamp"]}.${delivery.body}`);
    return signatures(delivery).some((s) => verify(null, content, key, Buffer.from(s.match(/^v1a,(.+)/)[1], "base64")));
  };
  const [first, before] = [await publicKey(), await deliver(app, inbox)];
  await svix.endpoint.rotateSecret(app, id, {});
  const [second, during] = [await publicKey(), await deliver(app, inbox)];
  assert.deepEqual([passes(first, before), passes(second, before), passes(first, during), passes(second, during)], [true, false, true, true]);
});
