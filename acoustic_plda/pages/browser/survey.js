// Naming the groups of a survey and their examples. The names are kept in the browser, and saved as a list.

const fields = [...document.querySelectorAll("input")];
const storageKey = (place) => `aplda-survey-${document.body.dataset.key}-${place}`; // one each, so that two tabs agree
const valueName = (field) => (field.type === "checkbox" ? "checked" : "value");
const groupName = (item) => item.closest("section").querySelector(".name")?.value.trim() ?? "";
let isKept = true;

// An example that is both typical and unusual is saved once, under the later name.
function namedLines() {
  const lines = new Map();
  for (const item of document.querySelectorAll("li")) {
    const label = item.querySelector(".own").value.trim() || groupName(item);
    if (label && !item.querySelector("[type=checkbox]").checked) lines.set(item.dataset.cells, [...JSON.parse(item.dataset.cells), label]);
  }
  return [...lines.values()];
}

function refresh() {
  const count = namedLines().length;
  document.getElementById("status").textContent = `${count} named`;
  document.getElementById("save").disabled = !count;
  for (const own of document.querySelectorAll(".own")) own.placeholder = groupName(own) || "Name";
}

function keep(field) {
  try {
    localStorage.setItem(storageKey(fields.indexOf(field)), JSON.stringify(field[valueName(field)]));
  } catch {
    isKept = false; // so leaving the page asks first
  }
  refresh();
}

function restore() {
  try {
    fields.forEach((field, place) => (field[valueName(field)] = JSON.parse(localStorage.getItem(storageKey(place))) ?? field[valueName(field)]));
  } catch {
    // The browser allows no storage, and so there is nothing to restore.
  }
  refresh();
}

// A window is a hit that was accepted, since nobody has heard the rest of its recording. A clip is heard whole.
function save() {
  const titles = ["path", "start", "end", "channel", "label"];
  const areWindows = document.body.dataset.kind === "windows";
  const lines = namedLines();
  downloadList("named.csv", areWindows ? [[...titles, "verdict"], ...lines.map((cells) => [...cells, "accepted"])] : [titles, ...lines]);
  isKept = true;
}

for (const field of fields) field.oninput = () => keep(field);
for (const button of document.querySelectorAll(".suggestion")) {
  button.onclick = () => keep(Object.assign(button.closest("section").querySelector(".name"), { value: button.value }));
}
for (const audio of document.querySelectorAll("audio")) {
  audio.onplay = () => document.querySelectorAll("audio").forEach((other) => other !== audio && other.pause());
}
document.getElementById("save").onclick = save;
window.onstorage = restore;
window.onbeforeunload = (event) => {
  if (!isKept) event.preventDefault();
};
restore();
