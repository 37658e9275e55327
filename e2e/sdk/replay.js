import assert from "node:assert/strict";
import { test } from "node:test";
import { has, newApp, newEndpoint, own, send, signedBy, svix, until } from "./harness.js";

test("each kind of replay runs as a background task, and keeps the id", async () => {
  const [app, since] = [await newApp(), new Date(Date.now() - 60_000)];
  const { id } = await send(app);
  const endpoint = await newEndpoint(app);
  await own("PATCH", `/app/${app}/endpoint/${endpoint.id}`, { retrySchedule: [] });

  for (const [call, task, filters, answer, standing] of [
    ["replayMissing", "endpoint.replay", {}, 500, "fail"],
    ["recover", "endpoint.recover", { until: null }, 200, "success"],
    ["bulkReplay", "endpoint.bulk-replay", { eventTypes: ["invoice.paid"], status: 0, statusCodeClass: 200 }, 200, "success"],
  ]) {
    endpoint.status = () => answer;
    const started = await svix.endpoint[call](app, endpoint.id, { since, ...filters });
    has(started, { task, status: "running" });
    const delivery = await endpoint.next();
    has(delivery.headers, { "webhook-id": id });
    signedBy(endpoint.key, delivery);
    const ended = await until(() => svix.backgroundTask.get(started.id), ({ status }) => status !== "running");
    has(ended, { task, status: "finished" });
    has(ended.data, { messagesSent: 1 });
    assert.equal((await svix.backgroundTask.list({ task, status: "finished" })).data[0].id, started.id);
    await until(() => svix.endpoint.getStats(app, endpoint.id), (n) => n[standing] === 1);
  }
});
