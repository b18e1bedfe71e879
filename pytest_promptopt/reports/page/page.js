"use strict";

// Strings among the children become text nodes, so no reply is ever read as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

function card(test) {
  const sides = test.sides.map((side) =>
    element(
      "div",
      "",
      element("h4", side.status, side.title),
      ...side.replies.map((reply) => Object.assign(element("pre", "", reply), { dir: "auto" })),
      side.message && element("pre", "message", side.message),
    ),
  );
  const title = element(
    "h3",
    "bar",
    element("span", `badge ${test.change}`, test.label),
    element("code", "", test.id),
    test.holdout && element("span", "badge", "holdout"),
  );
  const body = element("div", "sides", ...sides);
  return Object.assign(element("article", "card test", title, body), { tabIndex: -1 });
}

function searchable(test) {
  const said = test.sides.flatMap((side) => [...side.replies, side.message]);
  return [test.id, test.holdout ? "holdout" : "", ...said].join("\n").toLowerCase();
}

function filterTests(section) {
  const PAGE = 50;
  const tests = JSON.parse(section.querySelector("script").textContent);
  const cards = section.querySelector(".cards");
  const filters = [...section.querySelectorAll(".filters button")];
  const search = section.querySelector("input");
  const more = section.querySelector(".paging button");
  let change = "";

  function show(limit) {
    const query = search.value.trim().toLowerCase();
    const found = tests
      .filter((test) => !change || test.change === change)
      .filter((test) => !query || (test.text ??= searchable(test)).includes(query));
    const shown = found.slice(0, limit);
    cards.replaceChildren(...shown.map(card));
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
    const next = cards.children.length;
    show(2 * next);
    cards.children[next].focus();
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
