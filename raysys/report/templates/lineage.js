(() => {
  const { papers, edges, whole } = JSON.parse(document.getElementById("lineage-data").textContent);
  const [search, found, panel] = ["-search", "-found", ""].map(s => document.getElementById("lineage" + s));
  const EARLIER = 0, LATER = 1;

  function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  }

  function facts(row) {
    const [, , year, citations] = papers[row];
    return element("span", "soft", ` (${year}${citations === null ? "" : `, cited ${citations}×`})`);
  }

  function title(row) {
    if (row >= whole) return papers[row][1];
    return Object.assign(element("button", "link", papers[row][1]), { onclick: () => show(row) });
  }

  // The papers on one side of this one. Each opens to the generation beyond it.
  function relatives(row, side) {
    const links = edges.filter(edge => edge[1 - side] === row);
    links.sort((a, b) => (papers[b[side]][3] ?? 0) - (papers[a[side]][3] ?? 0));
    if (!links.length) return element("p", "soft", "None in this corpus.");
    return element("ul", "", ...links.map(edge => {
      const [, , similarity, confidence, rationale] = edge, other = edge[side];
      const why = confidence === null ? `Similarity ${similarity}` : `Confidence ${confidence}. ${rationale}`;
      const item = element("li", "", title(other), facts(other), element("div", "soft", why));
      if (other < whole && edges.some(next => next[1 - side] === other)) {
        const more = element("details", "", element("summary", "", side === EARLIER ? "Before it" : "After it"));
        more.addEventListener("toggle", () => more.append(relatives(other, side)), { once: true });
        item.append(more);
      }
      return item;
    }));
  }

  function show(row) {
    found.replaceChildren();
    panel.replaceChildren(
      element("h3", "", papers[row][1], facts(row)),
      element("section", "", element("h4", "", "Earlier papers"), relatives(row, EARLIER)),
      element("section", "", element("h4", "", "Later papers"), relatives(row, LATER)),
    );
  }

  search.oninput = () => {
    const text = search.value.trim().toLowerCase();
    const rows = [...Array(whole).keys()].filter(row => `${papers[row][0]} ${papers[row][1]}`.toLowerCase().includes(text));
    const items = rows.slice(0, 8).map(row => element("li", "", title(row), facts(row)));
    found.replaceChildren(...(!text ? [] : items.length ? items : [element("li", "soft", "No linked paper matches.")]));
  };
  show(0);
})();
