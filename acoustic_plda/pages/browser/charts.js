// What leads to the clips of a review of labels: the kinds of reason, the confusion matrix and the map.

const MAX_MATRIX_CLASSES = 70;
const shortNames = new Map(shortened(classes).map((name, place) => [classes[place], name]));

function drawKinds() {
  const doubtful = order.filter((row) => facts.reason[row]);
  const kinds = groupBy(doubtful, (row) => facts.kinds[row]);
  const button = (title, rows) => make("button", { onclick: () => show(title, rows()) }, title);
  byId("kinds").append(button("All doubtful clips", () => doubtful));
  for (const [kind, rows] of kinds) {
    byId("kinds").append(make("button", { onclick: () => show(kind, rows) }, `${kind} (${rows.length})`));
  }
  byId("kinds").append(button("My corrections", () => order.filter((row) => corrections.has(facts.line[row]))), button("Every clip", () => order));
  byId("overview").textContent = `${order.length} clips in ${classes.length} classes, of which ${doubtful.length} deserve a look.`;
  show("All doubtful clips", doubtful, { focus: false });
}

// The confusion matrix.

function drawConfusion() {
  const tested = order.filter((row) => facts.predicted[row]);
  const byLabel = groupBy(tested, (row) => [facts.label[row]]);
  const cellsOf = (label) => groupBy(byLabel.get(label), (row) => [facts.predicted[row]]);
  const opener = (label, predicted, rows) => (click) =>
    show(`Labelled ${isolated(label)}, and taken for ${isolated(predicted)}`, rows, { from: click.currentTarget });
  const right = tested.filter((row) => facts.predicted[row] === facts.label[row]).length;
  const accuracy = tested.length ? `${((100 * right) / tested.length).toFixed(1)}% of ${tested.length} clips were right. ` : "";
  byId("accuracy").textContent = accuracy + facts.predictedBy;
  const names = [...new Set([...byLabel.keys(), ...tested.map((row) => facts.predicted[row])])].sort();

  if (names.length > MAX_MATRIX_CLASSES) {
    const errors = [...byLabel.keys()].flatMap((label) => [...cellsOf(label)].map((cell) => [label, ...cell]));
    const worst = errors.filter(([label, predicted]) => label !== predicted).sort((a, b) => b[2].length - a[2].length);
    const items = worst.slice(0, 50).map(([label, predicted, rows]) => {
      const text = `${isolated(label)} taken for ${isolated(predicted)}: ${rows.length}`;
      return make("li", {}, make("button", { onclick: opener(label, predicted, rows) }, text));
    });
    byId("confusion").append(make("p", {}, `There are too many classes for a matrix. Of ${worst.length} kinds of confusion, these ${items.length} are the commonest.`), make("ul", {}, ...items));
    return;
  }
  const body = [...byLabel.keys()].sort().map((label) => {
    const cells = cellsOf(label);
    const line = names.map((predicted) => {
      const rows = cells.get(predicted);
      if (!rows) return make("td");
      const ariaLabel = `${label} taken for ${predicted}: ${rows.length} clips`;
      const button = make("button", { ariaLabel, onclick: opener(label, predicted, rows) }, String(rows.length));
      const strength = 0.15 + (0.85 * rows.length) / byLabel.get(label).length;
      button.style.background = `rgba(${label === predicted ? "86, 180, 233" : "230, 159, 0"}, ${strength})`;
      return make("td", {}, button);
    });
    return make("tr", {}, make("th", { scope: "row" }, label), ...line);
  });
  const head = make("tr", {}, make("th"), ...names.map((name) => make("th", { scope: "col" }, make("span", {}, name))));
  const note = make("p", {}, "Rows are labels, and columns are predictions. A cell leads to its clips.");
  byId("confusion").append(note, make("table", {}, make("thead", {}, head), make("tbody", {}, ...body)));
}

// The map.

const canvas = byId("map");
let points = [];

// Hues a golden angle apart, in three shades, so that no two classes share a colour.
const colourOf = (number) => `hsl(${(205 + 137.5 * number) % 360} 75% ${[38, 55, 25][number % 3]}%)`;

function drawMap() {
  // Twice the pixels that it covers, so that its text has one size in any window.
  Object.assign(canvas, { width: Math.min(2 * canvas.parentNode.clientWidth, 1800), height: 1100 });
  points = facts.map.map(([row, x, y]) => ({ row, x: 70 + x * (canvas.width - 140), y: 40 + y * (canvas.height - 80) }));
  const pen = canvas.getContext("2d");
  const picked = byId("picked").value;
  const byClass = groupBy(points, (point) => [facts.label[point.row]]);
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
  pen.clearRect(0, 0, canvas.width, canvas.height);
  classes.forEach((label, number) => {
    pen.globalAlpha = picked && picked !== label ? 0.08 : 0.8;
    pen.fillStyle = pen.strokeStyle = colourOf(number);
    pen.lineWidth = 2;
    for (const { row, x, y } of byClass.get(label) ?? []) {
      pen.fillRect(x - 4, y - 4, 8, 8);
      if (facts.suggested[row] && facts.reason[row]) {
        pen.beginPath();
        pen.arc(x, y, 12, 0, 2 * Math.PI);
        pen.stroke();
      }
    }
  });
  Object.assign(pen, { globalAlpha: 1, font: "26px system-ui", textAlign: "center", fillStyle: "#000", strokeStyle: "#fff", lineWidth: 6 });
  for (const [label, own] of byClass) {
    if (picked ? picked !== label : classes.length > MAX_MATRIX_CLASSES) continue;
    const place = [shortNames.get(label) ?? label, median(own.map((point) => point.x)), median(own.map((point) => point.y))];
    pen.strokeText(...place);
    pen.fillText(...place);
  }
}

canvas.onclick = (click) => {
  const scale = canvas.width / canvas.clientWidth;
  const distance = (point) => Math.hypot(point.x - click.offsetX * scale, point.y - click.offsetY * scale);
  const near = points.filter((point) => distance(point) < 20).sort((a, b) => distance(a) - distance(b));
  if (near.length) show("At that point of the map", near.map((point) => point.row), { from: byId("map-title") });
};

