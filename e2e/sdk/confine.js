// Loaded before anything else. An SDK without serverUrl calls Svix's cloud, so
// this lets the process connect to the test's own servers and to nothing else.
import net from "node:net";

const servers = [process.env.BELAY_URL, process.env.SVIX_URL].filter(Boolean).map((url) => new URL(url).host);
if (!servers.every((host) => /^127(\.\d+){3}:\d+$/.test(host))) {
  throw new Error("the servers must be on loopback addresses");
}

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const { host, port, path } = args.flat()[0];
  if (path || !servers.includes(`${host}:${port}`)) {
    throw new Error(`confined to ${servers}`);
  }
  return connect.apply(this, args);
};
