(() => {
  const data = JSON.parse(document.getElementById("lineage-data").textContent);
  const [search, matches, panel] = ["-search", "-found", ""].map((end) => document.getElementById("lineage" + end));
  const papers = data.papers.map(([id, title, year, citations, doi]) => ({ id, title, year, citations, doi }));
  const EARLIER = 0, LATER = 1, MOST_FOUND = 10;
  const byCitations = (a, b) => (papers[b].citations ?? 0) - (papers[a].citations ?? 0);
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

  function element(tag, className, ...children) {
    const node = Object.assign(document.createElement(tag), { className });
    node.append(...children);
    return node;
  }

  const button = (text, onclick) => Object.assign(element("button", "link", text), { onclick });

  function facts(row) {
    const { year, citations } = papers[row];
    return element("span", "soft whole", `${year}${citations === null ? "" : ` · ${counted(citations, "citation")}`}`);
  }

  function entry(row) {
    const title = row < data.whole ? button(papers[row].title, () => follow(row)) : papers[row].title;
    return element("li", "", title, " ", facts(row));
  }

  // The edges or citations that lead to one side of this paper, the most cited first.
  function beside(links, row, side) {
    return links.filter((link) => link[1 - side] === row).sort((a, b) => byCitations(a[side], b[side]));
  }

  // The close papers on one side of this one. Each opens to the generation beyond it.
  function relatives(row, side) {
    const items = beside(data.edges, row, side).map((edge) => {
      const [, , similarity, confidence, rationale] = edge, other = edge[side], item = entry(other);
      const why = confidence === null ? `Similarity ${similarity}` : `Confidence ${confidence}. ${rationale}`;
      item.append(element("div", "soft", why));
      if (other < data.whole && data.edges.some((next) => next[1 - side] === other)) {
        const more = element("details", "", element("summary", "", side === EARLIER ? "Before it" : "After it"));
        more.addEventListener("toggle", () => more.append(relatives(other, side)), { once: true });
        item.append(more);
      }
      return item;
    });
    return element("ul", "papers", ...items);
  }

  function column(row, side) {
    const close = relatives(row, side), others = beside(data.citations, row, side);
    const heading = element("h4", "", side === EARLIER ? "Earlier papers" : "Later papers");
    const node = element("div", "", element("section", "", heading, close));
    if (others.length) {
      const count = counted(others.length, close.children.length ? "other paper" : "paper");
      const summary = element("summary", "", side === EARLIER ? `It cites ${count}` : `It is cited by ${count}`);
      const list = element("ul", "papers", ...others.map((link) => entry(link[side])));
      node.append(Object.assign(element("details", "citing", summary, list), { open: !close.children.length }));
    } else if (!close.children.length) {
      node.append(element("p", "soft", "None in this corpus."));
    }
    return node;
  }

  function show({ row, from }) {
    const heading = Object.assign(element("h3", "", papers[row].title, " ", facts(row)), { tabIndex: -1 });
    panel.replaceChildren(heading, element("div", "sides", column(row, EARLIER), column(row, LATER)));
    if (from !== null) {
      const back = button(`← Back to ${papers[from].title}`, () => history.back());
      panel.prepend(Object.assign(back, { id: "lineage-back" }));
    }
    shown = { row, from };
    return heading;
  }

  // Each step is in the browser's history, so its own Back button works too.
  function follow(row) {
    history.replaceState(shown, "");
    history.pushState({ row, from: shown.row }, "");
    matches.replaceChildren();
    show(history.state).focus({ preventScroll: true });
    panel.scrollIntoView();
  }

  const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const words = (text) => plain(text).match(/[\p{L}\p{N}]+/gu) ?? [];
  const index = papers.slice(0, data.whole).map(({ id, title, year, doi }) => ({
    title: words(title).join(" "),
    text: words(`${title} ${id} ${year} ${doi ?? ""}`).join(" "),
    keys: [id, doi].filter(Boolean).map((key) => ` ${words(key).join(" ")} `),
  }));

  // Papers with all of the words, in any order; or whose DOI or id is part of a pasted link.
  function matching(query) {
    const asked = words(query.replace(/%2f/gi, "/")), phrase = asked.join(" ");
    const isLink = /^\s*(https?:|doi\b|www\.|dx\.)/i.test(query);
    const named = (key) => key === ` ${phrase} ` || (isLink && key.length > 7 && ` ${phrase} `.includes(key));
    const exact = (row) => index[row].title === phrase || index[row].keys.some(named);
    const rows = [...index.keys()].filter((row) => exact(row) || asked.every((word) => index[row].text.includes(word)));
    return rows.sort((a, b) => exact(b) - exact(a) || byCitations(a, b));
  }

  search.oninput = () => {
    if (!words(search.value).length) return matches.replaceChildren();
    const rows = matching(search.value), more = rows.length - MOST_FOUND;
    matches.replaceChildren(...rows.slice(0, MOST_FOUND).map(entry));
    if (more > 0) matches.append(element("li", "soft", `And ${more.toLocaleString("en")} more: add a word.`));
    if (!rows.length) matches.append(element("li", "soft", `None of these ${counted(data.whole, "paper")} matches.`));
  };
  addEventListener("popstate", ({ state }) => state && papers[state.row] && show(state));
  let shown;
  show({ row: 0, from: null });
})();
