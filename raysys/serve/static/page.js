"use strict";
// Text from users and from the server goes in as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const plain = (text) => text.replaceAll("`", "");
let field = null;

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function draw(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

async function call(path, body) {
  const isFile = body instanceof File;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  if (byId("token").value) headers.Authorization = `Bearer ${byId("token").value.trim()}`;
  const sent = body ? { method: "POST", body: isFile ? body : JSON.stringify(body) } : {};
  const response = await fetch(path, { headers, ...sent }).catch(() => {
    throw new Error("The server did not answer.");
  });
  byId("sign-in").hidden = response.status !== 401;
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

// Shows `busy` while `work` runs, and then its notices or its error.
async function working(form, message, busy, work) {
  const controls = [...form.querySelectorAll("button, input[type=file]")];
  controls.forEach((control) => (control.disabled = true));
  message.textContent = busy;
  try {
    message.textContent = plain((await work()).join(" "));
  } catch (error) {
    message.textContent = plain(error.message);
  }
  controls.forEach((control) => (control.disabled = false));
}

function figure(value, label) {
  return make("div", "", make("b", "", value), make("span", "soft", label));
}

function nearest(papers) {
  const line = (paper) => {
    const cited = paper.citations === null ? "" : `, cited ${paper.citations} times`;
    return make("li", "", `${paper.title || paper.id} (${paper.published.slice(0, 4)}${cited})`);
  };
  if (!papers.length) return null;
  return make("div", "soft nearest", "Nearest earlier papers", make("ul", "", ...papers.map(line)));
}

function scoreCard(draft, place) {
  const figures = make("div", "figures");
  if (!draft.far) figures.append(figure(draft.percentile.toFixed(0), "percentile of its score"));
  if (draft.interval80) {
    const range = draft.interval80.map((bound) => bound.toFixed(0)).join(" to ");
    const chance = draft.top10_chance < 0.01 ? "under 1%" : percent(draft.top10_chance);
    figures.append(figure(range, "percentile in impact, 80% interval"));
    figures.append(figure(chance, "chance of the top 10%"));
  }
  return make(
    "article",
    "card",
    make("h3", "", `${place + 1}. ${draft.title}`),
    make("div", "soft", `Topic: ${draft.topic}`),
    figures,
    draft.note && make("p", "message", draft.note),
    nearest(draft.nearest),
  );
}

function drawMap(drafts) {
  const [width, left, right, step] = [980, 290, 830, 32];
  const cells = field.timeline.map((cell) => ({ ...cell, time: Date.parse(cell.period) }));
  const times = cells.map((cell) => cell.time);
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const most = Math.max(...cells.map((cell) => cell.papers));
  const x = (time) => left + ((right - left) * (time - first)) / (last - first || 1);
  const y = (topic) => step * (topic + 0.7);
  const label = (text, x, y, more) => draw("text", { x, y: y + 4, fill: "#5a6575", ...more }, text);
  const parts = field.topics.flatMap((name, topic) => [
    draw("line", { x1: left, x2: width, y1: y(topic), y2: y(topic), stroke: "#e8ecf0" }),
    label(name.length > 38 ? `${name.slice(0, 37)}…` : name, left - 18, y(topic), { "text-anchor": "end" }),
  ]);
  const years = [...new Set(cells.map((cell) => cell.period.slice(0, 4)))].sort();
  for (const year of years.filter((_, n) => n % Math.ceil(years.length / 10) === 0)) {
    const at = x(Math.max(Date.parse(year), first));
    parts.push(label(year, at, y(field.topics.length), { "text-anchor": "middle" }));
  }
  for (const cell of cells) {
    const strength = percent(Math.min(Math.abs(cell.standing - 0.5) / 0.3, 1));
    const fill = `color-mix(in srgb, ${cell.standing > 0.5 ? "#1f5fa8" : "#c2571a"} ${strength}, #ececec)`;
    const place = { cx: x(cell.time), cy: y(cell.topic), r: 1 + 12 * Math.sqrt(cell.papers / most) };
    const said = `${cell.papers} papers, percentile ${Math.round(100 * cell.standing)}`;
    parts.push(draw("circle", { ...place, fill, stroke: "#999", "stroke-width": 0.5 }, draw("title", {}, said)));
  }
  const taken = field.topics.map(() => 0);
  drafts.forEach((draft, place) => {
    const topic = field.topics.indexOf(draft.topic);
    if (draft.far || topic < 0 || taken[topic] === 5) return;
    const at = right + 34 + 25 * taken[topic]++;
    const square = draw("rect", { x: at - 11, y: y(topic) - 11, width: 22, height: 22, fill: "#1c2430" });
    const number = label(place + 1, at, y(topic), { "text-anchor": "middle", fill: "#fff" });
    parts.push(draw("g", { class: "draft" }, square, number, draw("title", {}, draft.title)));
  });
  byId("map").setAttribute("viewBox", `0 0 ${width} ${y(field.topics.length + 0.5)}`);
  byId("map").replaceChildren(...parts);
}

function backtestTable() {
  const row = (tag, className, [name, ...figures]) =>
    make("tr", className, make(tag, "", name), ...figures.map((cell) => make(tag, "number", cell)));
  const rows = Object.entries(field.backtest).map(([name, result]) => {
    const own = result.text_only ?? result;
    const chosen = name === field.scored_by;
    return row("td", chosen ? "chosen" : "", [
      chosen ? `${name} (scores your drafts)` : name,
      own.spearman.toFixed(2),
      own.ci95.map((bound) => bound.toFixed(2)).join(" to "),
      percent(own.top10_precision),
    ]);
  });
  const head = ["Forecaster, from text alone", "Spearman", "95% interval", "Precision in the top 10%"];
  return make("table", "", row("th", "", head), ...rows);
}

async function showField(drafts) {
  field = await call("v1/field");
  byId("field").hidden = false;
  byId("trust").textContent = plain(field.trust);
  byId("backtest").replaceChildren(...(field.backtest ? [backtestTable()] : []));
  byId("notices").replaceChildren(...field.notices.map((text) => make("li", "", plain(text))));
  drawMap(drafts);
}

function score(path, body) {
  return working(byId("draft"), byId("forecast-message"), "Scoring ...", async () => {
    byId("scores").replaceChildren();
    if (field) drawMap([]);
    const answer = await call(path, body);
    const drafts = answer.scores.sort((a, b) => a.far - b.far || b.score - a.score);
    byId("scores").replaceChildren(...drafts.map(scoreCard));
    await showField(drafts);
    const changed = field.version === answer.version ? [] : ["The model is being replaced: score again shortly."];
    return [...answer.notices, ...changed];
  });
}

function scoreForm() {
  const paper = { title: byId("title").value, abstract: byId("abstract").value };
  if ((paper.title + paper.abstract).trim()) return score("v1/forecast", { papers: [paper] });
  byId("forecast-message").textContent = "Write a title or an abstract first.";
}

async function upload(file) {
  if (!/\.(txt|md)$/i.test(file.name)) {
    return score(`v1/forecast/file?name=${encodeURIComponent(file.name)}`, file);
  }
  const reader = new FileReader(); // unlike file.text(), it heeds a UTF-16 mark
  reader.onload = () => {
    [byId("title").value, byId("abstract").value] = ["", reader.result];
    scoreForm();
  };
  reader.readAsText(file);
}

function ideaCard(idea, place) {
  const figures = make("div", "figures", figure(idea.score.toFixed(2), "total reward"));
  if ("model" in idea.scores) figures.append(figure(idea.scores.model.toFixed(1), "reward model, of 5"));
  if (idea.percentile !== null) figures.append(figure(idea.percentile.toFixed(0), "forecast percentile"));
  const text = make("p", "", make("b", "", `${place + 1}. `), idea.idea, idea.cut_off && " [cut off]");
  return make("article", "card", text, figures, nearest(idea.nearest));
}

function ideate() {
  return working(byId("ideation"), byId("ideate-message"), "Writing and ranking ideas ...", async () => {
    byId("ideas").replaceChildren();
    const answer = await call("v1/ideate", { goal: byId("goal").value });
    byId("ideas").replaceChildren(...answer.ideas.map(ideaCard));
    return answer.notices;
  });
}

function start() {
  return working(byId("sign-in"), byId("status"), "", async () => {
    const { models } = await call("v1/models");
    for (const model of models.filter((model) => model.name !== "reward")) {
      const untrained = model.state === "untrained";
      const said = untrained ? `Not trained yet: run ${model.command}.` : model.error;
      byId(`${model.name}-message`).textContent = said ?? "";
      if (model.name === "forecast" && !untrained) await showField([]);
    }
    return [];
  });
}

for (const [id, act] of [["draft", scoreForm], ["ideation", ideate], ["sign-in", start]]) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}
byId("file").addEventListener("change", async ({ target }) => {
  if (target.files.length) await upload(target.files[0]);
  target.value = "";
});
start();
