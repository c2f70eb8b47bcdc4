// The keys, and the start.

const refreshAll = () => [...byId("clips").children].forEach((item) => item.refresh());

// A verdict moves on to the next clip, which plays at once if it is a hit.
const judging = (action) => () => {
  if (!listed.length || !bringIntoView()) return;
  action(listed[current]);
  refreshAll();
  if (current + 1 < listed.length) {
    select(current + 1);
    if (areHits) togglePlaying();
  }
};

function undoAndShow() {
  select(listed.indexOf(undo()));
  refreshAll();
}

let nExamplesPlayed = 0;

function playExample() {
  const examples = byId("examples").querySelectorAll("audio");
  const audio = examples[nExamplesPlayed++ % examples.length];
  audio.currentTime = 0;
  audio.play().catch(() => {}); // its own error handler says why
}

const KEYS = {
  j: ["next", () => select(current + 1)],
  k: ["previous", () => select(current - 1)],
  p: ["play", togglePlaying],
  ...(areHits && { h: ["play the hit alone", () => itemAt(current)?.querySelector(".alone")?.click()] }),
  ...(facts.examples?.length && { e: ["play an example", playExample] }),
  a: [areHits ? "accept" : "accept the suggestion", judging(accept)],
  r: ["relabel", () => listed.length && bringIntoView() && itemAt(current).querySelector("input[list]").select()],
  d: [areHits ? "reject" : "drop", judging(drop)],
  u: ["undo", undoAndShow],
  s: ["save", save],
};

document.onkeydown = (press) => {
  if (press.target.matches("input[list]")) {
    if (["Enter", "Escape"].includes(press.key)) select(current);
  } else if (KEYS[press.key] && !(press.ctrlKey || press.metaKey || press.altKey || press.target.matches("select"))) {
    press.preventDefault();
    if (!press.repeat || "jk".includes(press.key)) KEYS[press.key][1](); // a held key must judge nothing unheard
  }
};

function goTo(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: element.matches("h2") ? "start" : "center", inline: "nearest" });
}

function describeSessions() {
  const lone = facts.oneSession;
  if (!lone.length) return facts.session.some(Boolean) ? "" : "The data names no sessions, so nothing shows how a model will do in another room.";
  const shown = lone.slice(0, 30).map(isolated).join(", ") + (lone.length > 30 ? " and more" : "");
  return `These classes have one session, so a model may learn their room in place of their sound: ${shown}.`;
}

restore();
document.title = byId("title").textContent = `Review of ${isolated(facts.source)}`;
byId("usage").textContent = facts.usage;
byId("keys").append(...Object.entries(KEYS).flatMap(([key, [action]]) => [make("kbd", {}, key), ` ${action} \u2002`]));
byId("classes").append(...classes.map((label) => make("option", { value: label })));
byId("save").onclick = save;
byId("undo").onclick = undoAndShow;
byId("load").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  load(await target.files[0].text());
  target.value = "";
  refreshAll();
};
byId("more").onclick = () => select(showMore());
byId("back").onclick = () => history.back();
history.scrollRestoration = "manual";
window.onpopstate = () => origin && goTo(origin);
for (const link of byId("parts").children) {
  link.onclick = (click) => {
    click.preventDefault(); // so that the history has only the lists, and Back always leaves one
    goTo(document.querySelector(link.hash));
  };
}
window.onstorage = () => {
  restore();
  refreshAll();
};
window.onbeforeunload = (event) => {
  if (!canStore && !isSaved) event.preventDefault();
};
const header = document.querySelector("header");
new ResizeObserver(() => document.documentElement.style.setProperty("--header", `${header.offsetHeight}px`)).observe(header);

if (areHits) {
  byId("charts").hidden = byId("parts").hidden = true;
  byId("overview").textContent = "Each hit lies between the white lines. Only those that you accept or reject are saved.";
  byId("examples").hidden = !facts.examples.length;
  byId("examples").lastElementChild.append(...facts.examples.map(player));
  show("Hits", order, { focus: false });
  select(Math.max(order.findIndex((row) => !correctionOf(row).verdict), 0), { focus: corrections.size > 0 || !isInView(itemAt(0)) });
} else {
  byId("sessions").textContent = describeSessions();
  byId("picked").append(...classes.map((label) => make("option", { value: label }, shortNames.get(label))));
  byId("picked").onchange = window.onresize = drawMap;
  byId("list-class").onclick = ({ target }) => {
    const label = byId("picked").value;
    show(label ? `Labelled ${isolated(label)}` : "Every clip", order.filter((row) => !label || facts.label[row] === label), { from: target });
  };
  drawKinds();
  drawConfusion();
  drawMap();
}
