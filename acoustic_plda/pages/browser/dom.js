// The scripts of this folder are joined into one module, in the order that listening.py gives.
// Labels and names reach the page only as textContent or as values, so that they stay text.

const byId = (id) => document.getElementById(id);
const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const packed = bytesOf(byId("facts").textContent);
const facts = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const sounds = JSON.parse(byId("sounds").textContent);
const { order } = facts;
const areHits = facts.kind === "hits";
const classes = [...new Set(facts.label)].filter(Boolean).sort();

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function groupBy(rows, keysOf) {
  const groups = new Map();
  for (const row of rows) {
    for (const key of keysOf(row)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(row);
    }
  }
  return groups;
}

// A name in a script that runs from right to left must not reorder the sentence around it.
const isolated = (name) => (/[\u0590-\u08ff\ufb1d-\ufefc\u202a-\u202e]/.test(name) ? `\u2068${name}\u2069` : name);

// Puts an ellipsis in the middle of the long names, and keeps more of them if any two would read alike.
function shortened(names, half = 12) {
  const short = names.map((name) => (name.length > 2 * half ? `${name.slice(0, half)}…${name.slice(-half)}` : name));
  return new Set(short).size === new Set(names).size ? short : shortened(names, 2 * half);
}

