"use strict";
// Tables arrive as JSON columns. Only one page of rows is in the document, and always as text.
const PAGE_ROWS = 15;
const WRAP_CHARACTERS = 32;
const FOLD_CHARACTERS = 160;

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addCell(row, value, fractional) {
  if (typeof value === "number") {
    let text = String(value);
    if (fractional && Math.abs(value) < 1000) {
      text = value !== 0 && Math.abs(value) < 0.001 ? value.toExponential(1) : value.toFixed(3);
    }
    add(row, "td", { className: "number", textContent: text });
    return;
  }
  const text = value ?? "";
  const cell = add(row, "td", { className: text.length > WRAP_CHARACTERS ? "long" : "" });
  if (text.length <= FOLD_CHARACTERS) {
    cell.textContent = text;
    return;
  }
  const details = add(cell, "details");
  add(details, "summary", { textContent: text.slice(0, FOLD_CHARACTERS / 2) + "…" });
  details.append(text);
}

function buildTable(holder) {
  const { names, columns, all } = JSON.parse(holder.querySelector("script").textContent);
  const order = (columns[0] ?? []).map((_, row) => row);
  const isFraction = (value) => typeof value === "number" && !Number.isInteger(value);
  const fractional = columns.map((column) => column.some(isFraction));
  const collator = new Intl.Collator("en", { numeric: true });
  let haystack = null;
  let found = order;
  let start = 0;

  const controls = add(holder, "div", { className: "controls" });
  const search = add(controls, "input", { type: "search", placeholder: "Search", ariaLabel: "Search" });
  const back = add(controls, "button", { textContent: "Previous" });
  const next = add(controls, "button", { textContent: "Next" });
  const place = add(controls, "span");
  if (order.length > 0 && order.length <= PAGE_ROWS) controls.remove();
  const table = add(add(holder, "div", { className: "scroll" }), "table");
  const header = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");

  function show(first) {
    start = first;
    const rows = found.slice(start, start + PAGE_ROWS);
    body.replaceChildren();
    for (const row of rows) {
      const line = add(body, "tr");
      columns.forEach((column, at) => addCell(line, column[row], fractional[at]));
    }
    back.disabled = start === 0;
    next.disabled = start + PAGE_ROWS >= found.length;
    const count = (number) => number.toLocaleString("en");
    place.textContent = rows.length
      ? `${count(start + 1)} to ${count(start + rows.length)} of ${count(found.length)}`
      : "No rows";
    if (all > order.length) {
      place.append(` (this page has the first ${count(order.length)} of ${count(all)} rows)`);
    }
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) {
      haystack ??= columns[0].map((_, row) => columns.map((c) => c[row]).join("\n").toLowerCase());
    }
    found = order.filter((row) => words.every((word) => haystack[row].includes(word)));
    show(0);
  }

  names.forEach((name, at) => {
    const column = columns[at];
    const numeric = column.some((value) => typeof value === "number");
    const cell = add(header, "th", { scope: "col", className: numeric ? "number" : "" });
    add(cell, "button", { textContent: name });
    cell.onclick = () => {
      const direction = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of header.children) other.ariaSort = null;
      cell.ariaSort = direction > 0 ? "ascending" : "descending";
      order.sort((left, right) => {
        const [a, b] = [column[left], column[right]];
        if (a === null || b === null) return (a === null) - (b === null);
        return direction * (numeric ? a - b : collator.compare(a, b));
      });
      filter();
    };
  });
  search.oninput = filter;
  back.onclick = () => show(start - PAGE_ROWS);
  next.onclick = () => show(start + PAGE_ROWS);
  show(0);
}

document.querySelectorAll(".table").forEach(buildTable);
