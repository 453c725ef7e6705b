// Tables that fit, figures that enlarge, downloads from disk, and the order of search results.

// A table never hides a column. It gives up its padding first, and then stacks each row's cells.
function fitTables() {
  for (const table of document.querySelectorAll("article table")) {
    const headings = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("tbody td")) cell.dataset.heading = headings[cell.cellIndex] ?? "";
    // Stacked, a cell would get the wrong heading where others span rows or columns. Such a table scrolls.
    const isFlat = !table.querySelector("[rowspan], [colspan], thead tr + tr");
    for (const layout of isFlat ? ["roomy", "tight", "stacked"] : ["roomy", "tight"]) {
      table.dataset.layout = layout;
      if (table.scrollWidth <= table.parentElement.clientWidth + 1) break;
    }
  }
}

function enlarge(link) {
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  const button = Object.assign(document.createElement("button"), { textContent: "Close" });
  dialog.append(button, link.querySelector("img").cloneNode());
  dialog.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.appendChild(dialog).showModal();
}

// A page on disk may neither download nor fetch another file, but it may load one as a script.
function downloadFromDisk(link) {
  const src = link.href.replace(/[^/]*$/, "as-scripts/$&.js");
  document.head.append(Object.assign(document.createElement("script"), { src }));
}

function saveFile(download, base64) {
  const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(base64), (mark) => mark.charCodeAt(0))]));
  Object.assign(document.createElement("a"), { href, download }).click();
}

// Sphinx scores all pages that have a word alike. This adds the word's share of the page, per thousand,
// and a bonus if the page's file is named after it.
function scorer(wordShares) {
  const stems = (text) => splitQuery(text.toLowerCase()).map((word) => new Stemmer().stemWord(word));
  const score = ([page, , , , plain]) => {
    const asked = stems(new URLSearchParams(location.search).get("q") ?? "");
    const shares = Object.entries(wordShares[page] ?? {}).concat([[page.split("/").pop(), 30]]);
    const matching = shares.filter(([words]) => stems(words).some((stem) => asked.includes(stem)));
    return matching.reduce((sum, [, share]) => sum + share, plain);
  };
  const names = { objNameMatch: 11, objPartialMatch: 6, objPrio: {}, objPrioDefault: 0 };
  return { score, title: 15, partialTitle: 7, term: 5, partialTerm: 2, ...names };
}

addEventListener("click", (event) => {
  const link = event.target.closest("article a");
  const isDownload = link?.matches("[download]") && location.protocol === "file:";
  if (!isDownload && !link?.matches(".enlarge")) return;
  event.preventDefault();
  (isDownload ? downloadFromDisk : enlarge)(link);
});
addEventListener("load", () => window.MathJax?.startup?.promise.then(fitTables));
addEventListener("DOMContentLoaded", () => {
  new ResizeObserver(fitTables).observe(document.querySelector("article") ?? document.body);
});
