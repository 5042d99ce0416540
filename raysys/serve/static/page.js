"use strict";
// The server renders every result, and escapes users' text. This script sends forms and files.

const byId = (id) => document.getElementById(id);
const MOST_TEXT = Number(document.body.dataset.mostText);
const MOST_BYTES = Number(document.body.dataset.mostBytes);
const MODELS = ["review", "ideate", "reward"];
const TYPED = ["title", "abstract", "goal", "pair-goal", "pair-idea"];
const WRITING = "Writing and ranking ideas";
const READING = "Reading and reviewing";

let accepted = null; // the token that the server last let in: "" if it needs none
let files = []; // of the last upload, which is sent again with each correction
let isLeaving = false; // a reload fails the requests that are under way
const downloads = {};
const running = {}; // each tab's request, which a newer one cancels

class Locked extends Error {}

function say(id, text) {
  byId(id).textContent = text.replaceAll("`", "");
}

function reveal(id) {
  byId(id).scrollIntoView({ block: "nearest" });
}

async function call(path, body, signal) {
  const token = byId("token").value.trim();
  if (/[^ -~]/.test(token)) throw new Locked("That is not this server's token.");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body && !(body instanceof FormData)) {
    [body, headers["Content-Type"]] = [JSON.stringify(body), "application/json"];
  }
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => {
    throw new Error("The server did not answer. Check that it is running, and try again.");
  });
  if (response.status === 401) {
    throw new Locked(token ? "That is not this server's token." : "Enter the token first.");
  }
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isJson ? (await response.json()).error : `The server answered ${response.status}: try again shortly.`);
}

function show({ parts }) {
  for (const [id, html] of Object.entries(parts)) byId(id).innerHTML = html;
}

// Tries the token if it is new, so that a wrong one is refused before any file is sent.
async function signIn() {
  const token = byId("token").value.trim();
  if (token === accepted) return;
  const { models } = await call("v1/models");
  accepted = token;
  sessionStorage.setItem("token", token);
  byId("sign-in").hidden = true;
  say("status", "");
  for (const { name, state, command, error } of models) {
    if (!MODELS.includes(name) || running[name]) continue;
    const other = name === "ideate" ? ", or serve with --llm" : "";
    say(`${name}-message`, state === "untrained" ? `Not trained yet: run ${command}${other}.` : (error ?? ""));
  }
  show(await call("views/field"));
}

function lock(message) {
  accepted = null;
  sessionStorage.removeItem("token");
  byId("sign-in").hidden = false;
  say("status", message);
  byId("token").focus();
}

// Runs `work` for a tab. Its message says `busy` meanwhile, and then any error.
async function working(tab, busy, work) {
  running[tab]?.abort();
  const { signal } = (running[tab] = new AbortController());
  const message = `${tab}-message`;
  byId(tab).ariaBusy = "true";
  say(message, busy);
  reveal(message);
  let failure = null;
  try {
    await signIn();
    await work(signal);
  } catch (error) {
    failure = error;
  }
  if (running[tab]?.signal !== signal) return;
  if (signal.aborted) failure = null;
  delete running[tab];
  byId(tab).ariaBusy = "false";
  say(message, failure && !(failure instanceof Locked) ? failure.message : "");
  if (failure instanceof Locked) lock(failure.message);
  else if (failure) reveal(message);
}

function checkLengths(form) {
  for (const field of form.querySelectorAll("[data-name]")) {
    const length = [...field.value].length;
    if (length <= MOST_TEXT) continue;
    const [has, most] = [length, MOST_TEXT].map((count) => count.toLocaleString("en"));
    throw new Error(`The ${field.dataset.name} has ${has} characters, and the most is ${most}: shorten it.`);
  }
}

// The results on the page are always those of the last thing sent, so they go when another is.
function clearReview() {
  sessionStorage.removeItem("review");
  byId("results").replaceChildren();
  document.querySelectorAll("#topic-map .rank").forEach((draft) => draft.remove());
}

async function review(path, body, signal) {
  const answer = await call(path, body, signal);
  Object.assign(downloads, answer.downloads);
  show(answer);
  if (answer.downloads) keepReview(answer);
  byId(answer.parts.read ? "read" : "results").scrollIntoView();
}

// The last review outlasts a reload, if the browser has room for it. Its files do not.
function keepReview({ parts: { results }, downloads }) {
  try {
    sessionStorage.setItem("review", JSON.stringify({ parts: { results }, downloads }));
  } catch {
    byId("results").insertAdjacentHTML("afterbegin", '<p class="message">This review is too large to outlast a reload: download it.</p>');
  }
}

function reviewTyped(form) {
  working("review", "Reviewing …", (signal) => {
    const paper = { title: byId("title").value, abstract: byId("abstract").value };
    if (!(paper.title + paper.abstract).trim()) throw new Error("Write a title or an abstract first.");
    checkLengths(form);
    clearReview();
    byId("read").replaceChildren();
    return review("views/review", { papers: [paper] }, signal);
  });
}

function sendFiles(signal) {
  checkLengths(byId("read"));
  clearReview();
  const form = new FormData(byId("read"));
  for (const [name, content] of files) form.append("file", content, name);
  const ticket = `?ticket=${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  const stopFollowing = followProgress("review", READING, `views/review/progress${ticket}`, {}, signal);
  return review(`views/review/file${ticket}`, form, signal).finally(stopFollowing);
}

// `found` gives [name, File] pairs. They are copied, so that a later save cannot break a correction.
function reviewFiles(found) {
  openTab("review");
  working("review", `${READING} …`, async (signal) => {
    clearReview();
    byId("read").replaceChildren();
    const isClutter = ([name, file]) => name.includes("/") && (name.includes("/.") || file.type.startsWith("image/"));
    const wanted = (await found).filter((pair) => !isClutter(pair));
    if (!wanted.length) throw new Error("There is no manuscript or table in that folder.");
    const size = wanted.reduce((sum, [, file]) => sum + file.size, 0);
    if (size > MOST_BYTES) {
      throw new Error(`That is ${Math.ceil(size / 2 ** 20)} MiB, and the most is ${MOST_BYTES / 2 ** 20}: leave out the figures, or type the abstract.`);
    }
    files = await Promise.all(wanted.map(async ([name, file]) => [name, new Blob([await file.arrayBuffer()])]));
    return sendFiles(signal);
  });
}

// The [name, File] pairs of a dropped file or folder.
async function filesOf(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  if (entry.name.startsWith(".")) return [];
  const reader = entry.createReader(), found = [];
  for (let more; (more = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const child of more) found.push(...(await filesOf(child)));
  }
  return found;
}

function ask(tab, form, busy, body, results) {
  working(tab, busy, async (signal) => {
    checkLengths(form);
    byId(results).replaceChildren();
    show(await call(`views/${tab}`, body, signal));
  });
}

// Ideas are paid for, so they outlast a reload: `rounds` has each goal's, newest first. `request` is
// the last one sent, until it is finished. Its seed is then sent again, so nothing is paid for twice.
const ideation = JSON.parse(sessionStorage.getItem("ideation")) ?? { rounds: [], request: null, isSent: false };

function keepIdeas(changes) {
  Object.assign(ideation, changes);
  // A browser keeps only a few megabytes, so the oldest rounds may not outlast a reload.
  for (let kept = ideation.rounds.length; kept >= 0; kept--) {
    try {
      return sessionStorage.setItem("ideation", JSON.stringify({ ...ideation, rounds: ideation.rounds.slice(0, kept) }));
    } catch {}
  }
}

function showIdeas() {
  const answers = ideation.rounds.map(({ answer }) => answer);
  byId("ideas").innerHTML = ideation.rounds.map(({ html }) => html).join("");
  byId("save-ideas").hidden = !answers.length;
  downloads["ideas.json"] = JSON.stringify(answers, null, 2);
  downloads["ideas.txt"] = answers.flatMap(({ goal, ideas }) => [`Goal: ${goal}`, ...ideas.map(asText)]).join("\n\n");
}

function asText({ title, idea, difference, experiment, papers = [] }, place) {
  const lines = [`${place + 1}. ${title ?? ""}`, idea];
  if (difference) lines.push(`How it differs: ${difference}`);
  if (experiment) lines.push(`First experiment: ${experiment}`);
  return [...lines, ...papers.map((paper) => `Builds on: ${paper.title} (${paper.year}) ${paper.url ?? ""}`)].join("\n");
}

async function proposeIdeas() {
  if (running.ideate) return;
  const goal = byId("goal").value;
  const newSeed = crypto.getRandomValues(new Uint32Array(1))[0] >>> 1;
  const request = ideation.request?.goal === goal ? ideation.request : { goal, seed: newSeed };
  keepIdeas({ request, isSent: true });
  [byId("propose").disabled, byId("cancel").hidden] = [true, false];
  await working("ideate", `${WRITING} …`, async (signal) => {
    checkLengths(byId("ideation"));
    const stopFollowing = followProgress("ideate", WRITING, "views/ideate/progress", request, signal);
    const round = await call("views/ideate", request, signal).finally(stopFollowing);
    const others = ideation.rounds.filter(({ seed }) => seed !== request.seed);
    const rounds = [{ ...round, seed: request.seed }, ...others];
    keepIdeas({ rounds, request: round.answer.unfinished ? request : null, isSent: false });
    showIdeas();
  });
  if (!isLeaving) keepIdeas({ isSent: false });
  [byId("propose").disabled, byId("cancel").hidden] = [false, true];
}

// The message follows the server's steps, until the function that this returns is called.
function followProgress(tab, busy, path, request, signal) {
  const started = Date.now();
  let isWaiting = true;
  const look = async () => {
    const { step } = await call(path, request, signal).catch(() => ({}));
    if (!isWaiting) return;
    say(`${tab}-message`, `${step ?? busy} … ${Math.round((Date.now() - started) / 1000)} s`);
    setTimeout(look, 1000);
  };
  setTimeout(look, 500);
  return () => (isWaiting = false);
}

// A language model's request is ended by the server, with the ideas that it has. Any other is dropped.
async function cancelIdeas() {
  const sent = running.ideate;
  const { ending } = await call("views/ideate/cancel", ideation.request).catch(() => ({}));
  if (!ending) sent?.abort();
}

function loadTrends() {
  working("trends", "Loading …", async (signal) => show(await call("views/trends", null, signal)));
}

// A tab's address is its id after #. So is that of anything in it.
function openAddressed() {
  const tab = byId(location.hash.slice(1))?.closest("main > section");
  if (tab?.hidden) showTab(tab.id);
}

function openTab(name) {
  if (!byId(name).contains(byId(location.hash.slice(1)))) history.pushState(null, "", `#${name}`);
  showTab(name);
}

function showTab(name) {
  for (const button of document.querySelectorAll("[data-tab]")) {
    button.ariaCurrent = String(button.dataset.tab === name);
    byId(button.dataset.tab).hidden = button.dataset.tab !== name;
  }
  if (name === "trends") loadTrends();
}

function download(name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(new Blob([downloads[name]]));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function resume() {
  if (ideation.isSent && ideation.request?.goal === byId("goal").value) proposeIdeas();
  if (!byId("trends").hidden) loadTrends();
}

function start() {
  say("status", "");
  signIn().then(resume, (error) => {
    if (error instanceof Locked) lock(byId("token").value ? error.message : "");
    else say("status", error.message);
  });
}

const SUBMITS = {
  "sign-in": start,
  draft: reviewTyped,
  read: () => working("review", `${READING} …`, sendFiles),
  ideation: proposeIdeas,
  pair: (form) => {
    const pairs = [{ goal: byId("pair-goal").value, idea: byId("pair-idea").value }];
    ask("reward", form, "Rating …", { pairs }, "rewards");
  },
};
addEventListener("submit", (event) => {
  event.preventDefault();
  SUBMITS[event.target.getAttribute("id")](event.target);
});
addEventListener("click", ({ target }) => {
  if (target.dataset?.tab) openTab(target.dataset.tab);
  if (target.id === "cancel") cancelIdeas();
  if (target.dataset?.download) download(target.dataset.download);
});
addEventListener("popstate", () => (location.hash ? openAddressed() : showTab("review")));
addEventListener("input", ({ target }) => {
  if (TYPED.includes(target.id)) sessionStorage.setItem(`typed ${target.id}`, target.value.slice(0, 2 * MOST_TEXT));
});
addEventListener("beforeunload", () => (isLeaving = true));
addEventListener("change", ({ target }) => {
  if (target.type !== "file" || !target.files.length) return;
  reviewFiles([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
  target.value = ""; // so that choosing the same file again is a change too
});

// Files may be dropped anywhere, since a browser would otherwise leave the page to open them.
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind !== "drop") return;
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
      const entry = item.webkitGetAsEntry(), file = item.getAsFile();
      return entry?.isDirectory ? filesOf(entry) : [[file.name, file]];
    });
    reviewFiles(Promise.all(dropped).then((found) => found.flat()));
  });
}

byId("token").value = sessionStorage.getItem("token") ?? "";
byId("goal").value = ideation.request?.goal ?? ideation.rounds[0]?.answer.goal ?? "";
showIdeas();
for (const id of TYPED) byId(id).value = sessionStorage.getItem(`typed ${id}`) ?? byId(id).value;
const lastReview = JSON.parse(sessionStorage.getItem("review")) ?? { parts: {} };
Object.assign(downloads, lastReview.downloads);
show(lastReview);
openAddressed();
start();
