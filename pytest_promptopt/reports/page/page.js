"use strict";

function filterTests(section) {
  const PAGE = 50;
  const tests = [...section.querySelectorAll(".test")];
  const filters = [...section.querySelectorAll(".filters button")];
  const search = section.querySelector("input");
  const more = section.querySelector(".paging button");
  let change = "";
  let limit = PAGE;
  let shown = [];
  let texts; // Read on the first search, so that opening the page does not wait for it.

  const textOf = (test) =>
    [...test.querySelectorAll("h3, pre")].map((part) => part.textContent).join("\n").toLowerCase();

  function show(count) {
    limit = count;
    const query = search.value.trim().toLowerCase();
    if (query) texts ??= tests.map(textOf);
    const found = tests.filter(
      (test, i) => (!change || test.dataset.change === change) && (!query || texts[i].includes(query)),
    );
    for (const test of shown) test.hidden = true;
    shown = found.slice(0, limit);
    for (const test of shown) test.hidden = false;
    more.hidden = found.length <= limit;
    section.querySelector("[role=status]").textContent = found.length
      ? `Showing ${shown.length.toLocaleString("en")} of ${found.length.toLocaleString("en")}`
      : "No test matches.";
  }

  for (const filter of filters) {
    filter.addEventListener("click", () => {
      change = filter.value;
      for (const other of filters) other.setAttribute("aria-pressed", other === filter);
      show(PAGE);
    });
  }
  search.addEventListener("input", () => show(PAGE));
  more.addEventListener("click", () => {
    const next = limit;
    show(2 * limit);
    shown[next].focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  show(PAGE);
}

function openCandidate(hash) {
  const candidate = document.getElementById(hash.slice(1));
  if (candidate?.tagName !== "DETAILS") return;
  if (candidate.closest(".minor")) candidate.closest(".family").querySelector("input").checked = true;
  candidate.open = true;
  candidate.querySelector("summary").focus();
}

document.querySelectorAll("#tests").forEach(filterTests);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#candidate']");
  if (link) {
    event.preventDefault();
    openCandidate(link.getAttribute("href"));
  }
});
