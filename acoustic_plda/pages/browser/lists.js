// Saving a list as CSV.

function asCell(value) {
  const isNumber = /^[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?$/i.test(value);
  const text = isNumber ? String(value) : String(value).replace(/^(?='*[=+\-@\t\r])/, "'"); // or a spreadsheet would run it
  return /[",;\t\r\n|]|^[ #]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function downloadList(name, lines) {
  const file = new Blob([lines.map((cells) => `${cells.map(asCell).join(",")}\n`).join("")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
}

