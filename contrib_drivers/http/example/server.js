// A "guess the number" game behind forkenv's JSON protocol. It needs Node.js and nothing else.
// Run: node server.js [PORT]

const http = require("node:http");

const sessions = new Map();

function gameOf(session) {
  if (!sessions.has(session)) throw new Error(`no session ${session}: reset or restore first`);
  return sessions.get(session);
}

const calls = {
  describe: () => ({
    protocol: 1,
    capabilities: ["text_observation", "state_inspection", "snapshot_restore"],
    actions: {
      guess: {
        description: "Guess the number.",
        parameters: { number: { type: "integer", minimum: 1, maximum: 100 } },
      },
    },
  }),

  reset({ session, seed }) {
    sessions.set(session, { secret: (((seed % 100) * 37 + 62) % 100) + 1, guesses: [] });
    return { instruction: "Find the number from 1 to 100." };
  },

  observe({ session }) {
    const { secret, guesses } = gameOf(session);
    const hint = (n) => `${n} is ${n < secret ? "too low" : n > secret ? "too high" : "right"}.`;
    return { text: guesses.map(hint).join("\n") };
  },

  act({ session, action }) {
    const { secret, guesses } = gameOf(session);
    if (guesses.includes(action.number)) return { ok: false, error: "you have tried that" };
    guesses.push(action.number);
    return { terminated: action.number === secret };
  },

  state: ({ session }) => ({ state: gameOf(session) }),

  evaluate({ session }) {
    const { secret, guesses } = gameOf(session);
    return { passed: guesses.includes(secret) };
  },

  checkpoint: ({ session }) => ({ checkpoint: gameOf(session) }),

  restore({ session, checkpoint }) {
    sessions.set(session, checkpoint);
    return {};
  },

  close({ session }) {
    sessions.delete(session);
    return {};
  },
};

const server = http.createServer(async (request, response) => {
  const reply = (status, body) => {
    response.writeHead(status, { "Content-Type": "application/json" });
    response.end(JSON.stringify(body));
  };
  const name = request.url.slice(1);
  if (!Object.hasOwn(calls, name)) return reply(404, { error: `there is no call ${name}` });
  try {
    const chunks = [];
    for await (const chunk of request) chunks.push(chunk);
    reply(200, calls[name](JSON.parse(Buffer.concat(chunks))));
  } catch (error) {
    reply(500, { error: error.message });
  }
});

server.listen(Number(process.argv[2] ?? 0), "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
