// The list of clips, of which one is the current one.

const PAGE_ROWS = 40;
const canDrop = facts.path.some(Boolean);
const labelWidth = classes.reduce((width, name) => Math.max(width, Math.min(name.length, 60)), 16);
let listed = [];
let current = 0;
let origin = null; // what opened the list: a cell of the matrix, or the map

const itemAt = (place) => byId("clips").children[place];

function describe(row) {
  if (areHits) {
    const score = facts.score ? [`score ${facts.score[row]?.toFixed(2) ?? "unknown"}`] : [];
    return [isolated(facts.label[row]), ...score, correctionOf(row).verdict ?? "not yet judged"].join(" · ");
  }
  const parts = [`labelled ${isolated(facts.label[row])}`];
  const takenFor = facts.predicted[row]; // as in the matrix, which a suggestion need not be
  if (facts.session[row]) parts.push(`session ${isolated(facts.session[row])}`);
  if (takenFor && takenFor !== facts.label[row]) parts.push(`taken for ${isolated(takenFor)}`);
  if (facts.probability[row]) parts.push(`${Math.round(100 * facts.probability[row])}% chance of a wrong label`);
  return parts.join(" · ");
}

function hintFor(typed, row) {
  if (!typed) return `A label cannot be empty, so it is still ${isolated(labelOf(row))}.`;
  if (classes.includes(typed)) return "";
  const letters = (name) => [...name.toLowerCase()];
  const unshared = (one, other) => letters(one).filter((letter) => !letters(other).includes(letter)).length;
  const distance = (name) => unshared(name, typed) + unshared(typed, name) + Math.abs(name.length - typed.length);
  const nearest = classes.toSorted((one, other) => distance(one) - distance(other))[0];
  return `${isolated(typed)} will be a new class.` + (distance(nearest) <= 2 ? ` Did you mean ${isolated(nearest)}?` : "");
}

const relabel = (row, label) => correct(row, areHits ? { label, verdict: "accepted" } : { label });
const takeSuggestion = (row) => relabel(row, facts.suggested[row]);
// A label that has been typed comes before any suggestion.
const accept = (row) => relabel(row, correctionOf(row).label ?? (facts.suggested?.[row] || facts.label[row]));
const drop = (row) => canDrop && correct(row, { verdict: isDropped(row) && !areHits ? undefined : "rejected" });

function clipItem(row, place) {
  const item = make("li", { tabIndex: -1, className: canDrop ? "" : "silent" });
  const input = make("input", { size: labelWidth, dir: "auto" });
  const dropBox = make("input", { type: "checkbox", onchange: () => (drop(row), item.refresh()) });
  const [description, hint] = [make("p"), make("p", { className: "hint" })];
  const button = (title, action) => make("button", { onclick: () => (action(row), item.refresh()) }, title);

  item.refresh = () => {
    if (document.activeElement !== input) input.value = labelOf(row);
    dropBox.checked = isDropped(row);
    description.textContent = describe(row);
    item.classList.toggle("changed", corrections.has(facts.line[row]));
    item.classList.toggle("dropped", isDropped(row));
  };
  input.setAttribute("list", "classes");
  let hasTyped = false;
  const takeBackTyping = () => {
    if (hasTyped) undo(); // all that is typed at once is one correction
    hasTyped = false;
  };
  input.oninput = () => {
    takeBackTyping();
    const typed = input.value.trim();
    hasTyped = typed !== "";
    if (hasTyped) relabel(row, typed);
    hint.textContent = hintFor(typed, row);
    item.refresh();
  };
  input.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    takeBackTyping();
    hint.textContent = "";
    item.refresh();
  };
  input.onblur = () => {
    hasTyped = false;
    input.value = labelOf(row);
  };
  item.addEventListener("focusin", () => select(place, { focus: false }));

  const choices = make("div", { className: "choices" }, make("label", {}, "Label ", input));
  if (areHits) choices.append(button("Accept", accept), button("Reject", drop));
  else if (facts.suggested[row]) choices.append(button(`Relabel as ${isolated(facts.suggested[row])}`, takeSuggestion));
  if (canDrop && !areHits) choices.append(make("label", {}, dropBox, " Drop"));
  const [start, end] = areHits ? facts.hit[row] : [facts.start[row], facts.end[row]];
  const name = make("p", { className: "name" }, isolated(facts.id[row]) + (end ? `, ${start} to ${end} s` : ""));
  item.append(...(canDrop ? [player(row)] : []), make("div", {}, name, description, make("p", {}, facts.reason?.[row] ?? ""), choices, hint));
  item.refresh();
  return item;
}

function showMore() {
  const shown = byId("clips").children.length;
  byId("clips").append(...listed.slice(shown, shown + PAGE_ROWS).map((row, place) => clipItem(row, shown + place)));
  byId("more").hidden = byId("clips").children.length >= listed.length;
  return shown;
}

function select(place, { focus = true } = {}) {
  if (place < 0 || place >= listed.length) return;
  while (!itemAt(place)) showMore();
  itemAt(current)?.classList.remove("current");
  itemAt((current = place)).classList.add("current");
  if (!focus) return;
  itemAt(place).focus({ preventScroll: true });
  if (!isInView(itemAt(place))) itemAt(place).scrollIntoView({ block: "center" });
}

function isInView(item) {
  const { top, bottom } = item.getBoundingClientRect();
  const middle = (top + bottom) / 2;
  return middle > document.querySelector("header").offsetHeight && middle < innerHeight;
}

// Makes sure that the current clip can be seen, and says whether it already could.
function bringIntoView() {
  if (isInView(itemAt(current))) return true;
  const seen = [...byId("clips").children].findIndex(isInView);
  select(seen < 0 ? current : seen);
  return false;
}

function show(title, rows, { focus = true, from = null } = {}) {
  [listed, origin] = [rows, from];
  byId("back").hidden = !from;
  if (from) history.pushState(null, "");
  byId("list-title").textContent = `${title} (${rows.length})`;
  byId("clips").replaceChildren();
  showMore();
  select(0, { focus: false });
  if (focus) byId("list-title").focus();
}

function togglePlaying() {
  const audio = itemAt(current)?.querySelector("audio");
  if (audio?.paused) audio.play().catch(() => {}); // its own error handler says why
  else audio?.pause();
}

