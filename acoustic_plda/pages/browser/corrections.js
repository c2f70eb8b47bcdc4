// The corrections: by line of the sheet, a label and a verdict. They are kept in the browser, and saved as a list.

const [titles, sheet, labelTitle] = facts.sheet;
const LABEL = titles.indexOf(labelTitle);
const VERDICT = titles.findIndex((title) => title.toLowerCase() === "verdict");
const REJECTED = "background"; // the label that a rejected hit has when its list is reviewed
const MAX_UNDO_STEPS = 200;
const storageKey = `aplda-${facts.key}`;
let corrections = new Map();
let undoSteps = []; // each has the row that it was about, and the lines that it changed with what they had before
let canStore = true;
let isSaved = true;

const correctionOf = (row) => corrections.get(facts.line[row]) ?? {};
const labelOf = (row) => correctionOf(row).label ?? facts.label[row];
const isDropped = (row) => correctionOf(row).verdict === "rejected";

function tally() {
  const count = (test) => [...corrections.values()].filter(test).length;
  const [accepted, rejected] = ["accepted", "rejected"].map((verdict) => count((one) => one.verdict === verdict));
  if (areHits) return `${accepted} accepted, ${rejected} rejected, of ${order.length}`;
  return corrections.size ? `${count((one) => one.label)} relabelled, ${rejected} dropped` : "No corrections yet";
}

function keep() {
  byId("changes").textContent = tally();
  isSaved = false;
  try {
    localStorage.setItem(storageKey, JSON.stringify([...corrections]));
    localStorage.setItem(`${storageKey}-undo`, JSON.stringify(undoSteps));
  } catch {
    canStore = false; // so leaving the page asks first
  }
}

// Another tab may have changed what is stored, so every change begins with this.
function restore() {
  try {
    if (canStore) {
      corrections = new Map(JSON.parse(localStorage.getItem(storageKey) ?? "[]"));
      undoSteps = JSON.parse(localStorage.getItem(`${storageKey}-undo`) ?? "[]");
    }
  } catch {
    canStore = false;
  }
  byId("changes").textContent = tally();
}

function setLines(changes) {
  for (const [line, correction] of changes) {
    if (correction?.label || correction?.verdict) corrections.set(line, correction);
    else corrections.delete(line);
  }
  keep();
}

function changeLines(changes, row) {
  const before = changes.map(([line]) => [line, corrections.get(line)]);
  undoSteps = [...undoSteps, { row, before }].slice(-MAX_UNDO_STEPS);
  setLines(changes);
}

function correct(row, change) {
  restore();
  const next = { ...correctionOf(row), ...change };
  if (next.label === facts.label[row]) delete next.label;
  changeLines([[facts.line[row], next]], row);
}

// Gives the row that the last correction was about.
function undo() {
  restore();
  const { row, before = [] } = undoSteps.pop() ?? {};
  setLines(before);
  return row;
}

// A hit that was not judged is left out, since nobody has heard it. The sheet has the verdicts of earlier samples.
function judgedLine(cells, { label = cells[LABEL], verdict = cells[VERDICT] }) {
  return verdict ? [cells.with(LABEL, label).with(VERDICT, verdict)] : [];
}

// In a list of judged hits, the label counts only together with the verdict.
function correctedLine(cells, { label, verdict }) {
  if (verdict === "rejected") return [];
  if (!label) return [cells];
  if (VERDICT < 0) return [cells.with(LABEL, label)];
  return [label === REJECTED ? cells.with(VERDICT, "rejected") : cells.with(LABEL, label).with(VERDICT, "accepted")];
}

function savedLines() {
  restore();
  return sheet.flatMap((cells, line) => (areHits ? judgedLine : correctedLine)(cells, corrections.get(line) ?? {}));
}

// Whoever skips the hard events of a sample makes its precision wrong.
function maySkip() {
  const areJudged = order.map((row) => Boolean(correctionOf(row).verdict));
  const nSkipped = areJudged.lastIndexOf(true) + 1 - areJudged.filter(Boolean).length;
  if (!titles.includes("drawn_from") || !areHits || !nSkipped) return true;
  return confirm(`You have skipped ${nSkipped} of the sample. If those are the hard ones, the estimates will be wrong. Save anyway?`);
}

function save() {
  if (!maySkip()) return;
  downloadList(areHits ? "confirmed.csv" : "corrected.csv", [titles, ...savedLines()]);
  isSaved = true;
}

function parsed(text) {
  const lines = [[]];
  for (const [, quoted, plain, ending] of text.trimEnd().concat("\n").matchAll(/(?:"((?:[^"]|"")*)"|([^,\r\n]*))(,|\r?\n)/g)) {
    lines.at(-1).push((quoted?.replaceAll('""', '"') ?? plain).replace(/^'(?='*[=+\-@\t\r])/, ""));
    if (ending !== ",") lines.push([]);
  }
  return lines.slice(0, -1);
}

// Gives the corrections that a saved list stands for, or null for any other file. It has some of the sheet's lines, in order.
function correctionsIn(text) {
  const [header, ...lines] = parsed(text);
  const keyOf = (cells) => JSON.stringify(cells.filter((_, column) => column !== LABEL && column !== VERDICT).map(String));
  const shownLabel = (cells) => (!areHits && cells[VERDICT] === "rejected" ? REJECTED : cells[LABEL]);
  const loaded = new Map();
  let next = 0;
  sheet.forEach((cells, line) => {
    const saved = next < lines.length && keyOf(lines[next]) === keyOf(cells) ? lines[next++] : null;
    const label = saved && shownLabel(saved) !== shownLabel(cells) ? shownLabel(saved) : undefined;
    let verdict = saved ? undefined : "rejected";
    if (areHits) verdict = saved && saved[VERDICT] !== cells[VERDICT] ? saved[VERDICT] : undefined;
    if (label || verdict) loaded.set(line, { label, verdict });
  });
  return String(header) === String(titles) && next === lines.length ? loaded : null;
}

function load(text) {
  const loaded = correctionsIn(text);
  if (!loaded) {
    byId("changes").textContent = "That list was not saved from this page, and was not loaded.";
    return;
  }
  restore();
  const differs = ([line, { label, verdict }]) => loaded.get(line)?.label !== label || loaded.get(line)?.verdict !== verdict;
  const nLost = [...corrections].filter(differs).length;
  if (nLost && !confirm(`This list lacks ${nLost} of your corrections on this page. Replace them with the list's?`)) return;
  changeLines([...new Set([...corrections.keys(), ...loaded.keys()])].map((line) => [line, loaded.get(line)]));
}
