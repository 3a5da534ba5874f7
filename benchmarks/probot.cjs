// Probot's own server with an empty handler. It is what `server.start()` runs, on a free port.
const { createServer } = require("node:http");
const { Probot, Server } = require("probot");

const server = new Server({
  webhookPath: "/webhook",
  Probot: Probot.defaults({
    appId: process.env.GH_APP_ID,
    privateKey: process.env.GH_PRIVATE_KEY,
    secret: process.env.GH_SECRET,
    baseUrl: process.env.GH_API_URL,
    logLevel: "silent",
  }),
});

server.load((app) => app.onAny(async () => {})).then(() => {
  const http = createServer(server.expressApp).listen(0, "127.0.0.1", () =>
    console.log(JSON.stringify(http.address())),
  );
});
