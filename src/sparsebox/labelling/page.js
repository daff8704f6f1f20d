const byId = id => document.getElementById(id);
const { items, key, format, format_version, reading } = JSON.parse(byId("data").textContent);
const identity = record => JSON.stringify([record.file_name, record.category_name, record.bbox]);
const storageKey = "sparsebox-review-" + key;
let decisions = items.map(() => null), notice = "";

function withStorage(action) {
  try { action(); } catch { notice = "This browser keeps nothing after a reload, so save before you leave."; }
}
withStorage(() => { decisions = JSON.parse(localStorage.getItem(storageKey)) ?? decisions; });
let current = Math.max(0, decisions.indexOf(null));

const thumbnails = items.map((item, at) =>
  Object.assign(new Image(), { src: item.picture, alt: item.record.category_name, loading: "lazy", onclick: () => show(at) }));
byId("all").append(...thumbnails);

function outline(box, text, className = "") {
  const element = Object.assign(document.createElement("div"), { textContent: text, className });
  ["left", "top", "width", "height"].forEach((side, at) => { element.style[side] = box[at] + "%"; });
  return element;
}

function show(at) {
  current = Math.min(Math.max(at, 0), items.length - 1);
  const item = items[current], record = item.record, frame = byId("frame");
  const count = decision => decisions.filter(own => own === decision).length;
  byId("question").textContent = `${current + 1} of ${items.length}: ${record.category_name}?`;
  byId("about").textContent = `Score ${record.score.toFixed(2)}, in ${record.file_name}. Label state of this class: ${item.state}.`;
  byId("tally").textContent = `${count("accept")} accepted, ${count("reject")} rejected, ${count(null)} to go. ${notice}`;
  frame.className = decisions[current] ?? "";
  frame.style.width = `min(100%, ${62 * item.aspect}vh)`;
  frame.replaceChildren(
    Object.assign(new Image(), { src: item.picture, alt: "" }),
    ...item.labels.map(label => outline(label.box, label.name)),
    outline(item.box, "", "candidate"));
  thumbnails.forEach((image, own) => { image.className = `${decisions[own] ?? ""} ${own === current ? "current" : ""}`; });
  thumbnails[current].scrollIntoView({ block: "nearest" });
}

function keep() {
  withStorage(() => localStorage.setItem(storageKey, JSON.stringify(decisions)));
}

function decide(decision) {
  decisions[current] = decision;
  keep();
  show(current + (decision ? 1 : 0));
}

function save() {
  const decided = items.map((item, at) => ({ ...item.record, decision: decisions[at] })).filter(own => own.decision);
  const file = new Blob([JSON.stringify({ format, format_version, reading, decisions: decided }, null, 1)], { type: "application/json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "decisions.json" }).click();
}

byId("file").onchange = async event => {
  try {
    const saved = new Map(JSON.parse(await event.target.files[0].text()).decisions.map(own => [identity(own), own.decision]));
    const known = items.map(item => saved.get(identity(item.record))).map(own => ["accept", "reject"].includes(own) ? own : null);
    decisions = decisions.map((own, at) => known[at] ?? own);
    notice = `${known.filter(Boolean).length} of the file's ${saved.size} decisions belong to this page.`;
    keep();
  } catch { notice = "That is not a file of decisions."; }
  event.target.value = "";
  show(current);
};
// Another tab of this page must not have its decisions overwritten by this one's.
addEventListener("storage", event => {
  if (event.key === storageKey && event.newValue) { decisions = JSON.parse(event.newValue); show(current); }
});

const actions = {
  accept: () => decide("accept"), reject: () => decide("reject"), clear: () => decide(null),
  back: () => show(current - 1), next: () => show(current + 1), open: () => byId("file").click(), save,
};
const keys = { a: "accept", r: "reject", u: "clear", arrowleft: "back", arrowright: "next", s: "save" };
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
addEventListener("keydown", event => {
  const id = keys[event.key.toLowerCase()];
  if (id && !(event.ctrlKey || event.metaKey || event.altKey)) { event.preventDefault(); actions[id](); }
});
show(current);
