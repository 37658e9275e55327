// A shop that takes Stripe's webhooks, directly or behind Belay, and books each once.
//
//   npm ci && STRIPE_WEBHOOK_SECRET=whsec_example npm start
//
// It listens on 127.0.0.1:3000, or on PORT. Its data is in ./shop.db.
import express from "express";
import Stripe from "stripe";
import { applyOnce, findOrder } from "./shop.js";

const secret = process.env.STRIPE_WEBHOOK_SECRET;
if (!secret) throw new Error("set STRIPE_WEBHOOK_SECRET to the endpoint's signing secret");

function verify(rawBody, signature) {
  // Stripe's library refuses an old timestamp, but not one from the future.
  const early = (part) => part.startsWith("t=") && parseInt(part.slice(2), 10) > Date.now() / 1000 + 300;
  if (signature.split(",").some(early)) throw new Error("signed in the future");
  return Stripe.webhooks.constructEvent(rawBody, signature, secret);
}

const app = express();

// The signature is of the raw bytes, so this route comes before any body parser.
app.post("/hooks", express.raw({ type: "*/*", limit: "32mb" }), (request, response) => {
  let event;
  try {
    event = verify(request.body, request.get("Stripe-Signature"));
  } catch {
    return response.sendStatus(401);
  }
  applyOnce(event); // if this throws, Express answers 500 and the event comes again
  response.sendStatus(200);
});

app.use(express.json()); // for the rest of the app

// This lets you watch the events work. A real shop would ask who is looking.
app.get("/orders/:id", (request, response) => {
  const order = findOrder(request.params.id);
  if (order) response.json(order);
  else response.sendStatus(404);
});

const server = app.listen(process.env.PORT ?? 3000, "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
