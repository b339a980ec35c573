// Seeded Math.random and crypto. Each document has a stream of its own, keyed by the seed, its
// address, its place among the frames and the action in which it was loaded.

let loadedInTurn = 0;
let generator = null;

let siblingsBefore = 0;
while (siblingsBefore < parent.length && parent[siblingsBefore] !== window) siblingsBefore++;
const place = `${location.ancestorOrigins.length}/${siblingsBefore}`;

function seededWords() {
  const address = location.protocol === "blob:" ? "" : location.hostname + location.pathname;
  const key = `${config.seed} ${loadedInTurn} ${place} ${address}${location.search}`;
  const words = new Uint32Array([0x243f6a88, 0x85a308d3, 0x13198a2e, 1]);
  for (let index = 0; index < key.length; index++) {
    words[index % 3] ^= key.charCodeAt(index);
    nextWord(words);
  }
  for (let round = 0; round < 16; round++) nextWord(words);
  return words;
}

/** One step of SFC32, the small fast counting generator. */
function nextWord(words) {
  const [a, b, c, counter] = words;
  const result = (a + b + counter) >>> 0;
  words[0] = b ^ (b >>> 9);
  words[1] = c + (c << 3);
  words[2] = ((c << 21) | (c >>> 11)) + result;
  words[3] = counter + 1;
  return result;
}

const randomWord = () => nextWord((generator ??= seededWords()));

function randomize(bytes) {
  for (let index = 0; index < bytes.length; index++) bytes[index] = randomWord();
  return bytes;
}

wrap(Math, "random", () => ((randomWord() >>> 5) * 2 ** 26 + (randomWord() >>> 6)) / 2 ** 53);

// Keys and passwords are made with `crypto`, so a site whose data outlasts the episode gets the
// real one. A document without an origin counts as the one that holds it.
const origins = [window.origin, location.origin, ...location.ancestorOrigins];
const ownOrigin = origins.find((origin) => origin !== "null") ?? "null";
let seedsCrypto = config.seedsCrypto ?? config.ownOrigins.includes(ownOrigin);

wrap(Crypto.prototype, "getRandomValues", (call) => {
  const array = call(); // The browser refuses what it should.
  if (seedsCrypto) randomize(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
  return array;
});

if (Crypto.prototype.randomUUID) {
  wrap(Crypto.prototype, "randomUUID", (call) => {
    if (!seedsCrypto) return call();
    const bytes = randomize(new Uint8Array(16));
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    const hex = [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
    return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  });
}
