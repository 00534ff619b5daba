// Shows one function, string, variable or declaration at a time. The address after `#` says which, as `#f/23e0/14` does
// for line 14 of a function, so the browser's history is the page's.

const { items } = data;
const USAGES = ["", "calls", "reads", "writes", "takes the address", "points to it"];
const KINDS = { function: "Functions", string: "Strings", data: "Data", import: "Imports" };
const PAGE_SIZE = 200;
const byId = new Map(items.map((item) => [item.id, item]));
const storageKey = `minidec ${data.title} ${items.length}`;
let current, litName, shownKind = null, names = new Map();
try { names = new Map(JSON.parse(localStorage.getItem(storageKey))); } catch { /* Names then last as long as the page. */ }

const nameOf = (item) => names.get(item.id) ?? item.name;
const linesOf = (item) => (item.lines ??= (item.text ?? "").trimEnd().split("\n"));
const link = (id, className, ...children) => Object.assign(element("a", className, ...children), { href: `#${id}` });

// Each function lists [line, column, usage, item] for what it names, and each variable the items that it points to.
for (const user of items) {
  for (const [line, , usage, target] of user.references ?? []) if (usage) (items[target].uses ??= []).push([user, usage, line]);
  for (const target of user.pointers ?? []) (items[target].uses ??= []).push([user, 5]);
}

/** The lines that define each name outside the functions: a type, a macro, a helper, a prototype or a first value. */
const definitions = new Map();
{
  const DEFINES = [/^#define (\w+)/, /^(?:struct|union) .*?(\w+) \{/, /^typedef (?:struct )?\w+(?: (?:char|short|int|long|double|__int128))* \*?(\w+)/, /^(?!typedef)\w[^=(]*?(\w+)(?:\[\d*\])*(?:;| =| __| ALIGNED| IN_ORDER|\()/];
  const lines = data.declarations.split("\n");
  const add = (name, at) => {
    const indent = lines[at].search(/\S/);
    let end = at + 1;
    while (lines[end]?.search(/\S/) > indent || (lines[end]?.search(/\S/) === indent && lines[end].trim()[0] === "}")) end++;
    definitions.set(name, [...(definitions.get(name) ?? []), ...lines.slice(at, end)]);
  };
  let opening = "";
  lines.forEach((line, at) => {
    if (/^\S/.test(line)) opening = line;
    const inner = opening.startsWith("enum") ? / (\w+) = /g : /^ {4}\.(\w+) = /g;
    if (line !== opening || opening.startsWith("enum")) return [...line.matchAll(inner)].forEach(([, name]) => add(name, at));
    const name = DEFINES.map((pattern) => line.match(pattern)?.[1]).find(Boolean) ?? line.match(/^static inline .* \*?(\w+)\(/)?.[1];
    if (name) add(name, at);
  });
}
const byIdentifier = new Map(items.filter((item) => item.identifier).map((item) => [item.identifier, item]));

/** The link for a token that stands for an item, under its new name if it has one. */
function itemLink(item, kind, token) {
  return link(item.id, kind, kind === "text" ? token : names.get(item.id) ?? token);
}

function declaredLink(kind, token) {
  return kind !== "keyword" && kind !== "text" && definitions.has(token) ? link(`t/${token}`, kind, token) : null;
}

function functionLine(item, at) {
  item.targets ??= new Map((item.references ?? []).map(([line, column, , target]) => [`${line} ${column}`, items[target]]));
  const text = linesOf(item)[at];
  return codeLine(text, (kind, token, column) => {
    const target = item.targets.get(`${at} ${column}`), isMember = /(\.|->)$/.test(text.slice(Math.max(0, column - 2), column));
    return target ? itemLink(target, kind, token) : isMember ? null : declaredLink(kind, token);
  });
}

function declarationLine(text) {
  return codeLine(text, (kind, token) => byIdentifier.has(token) ? itemLink(byIdentifier.get(token), kind, token) : declaredLink(kind, token));
}

/** Fills a pane a page at a time, so that a long list costs only what is looked at. */
function fill(pane, list, render) {
  let shown = 0;
  const more = () => pane.append(...list.slice(shown, (shown += PAGE_SIZE)).map(render));
  pane.replaceChildren(...(list.length ? [] : [element("p", "", "None")]));
  pane.scrollTop = 0;
  more();
  pane.onscroll = () => shown < list.length && pane.scrollTop + 2 * pane.clientHeight > pane.scrollHeight && more();
}

function search() {
  const wanted = one("#search").value.toLowerCase();
  const matches = items.filter((item) => `${nameOf(item)}\n${item.name}\n0x${item.address}`.toLowerCase().includes(wanted));
  for (const button of all("#kinds button")) {
    const { kind } = button.dataset;
    button.textContent = `${KINDS[kind]} ${matches.filter((item) => item.kind === kind).length}`;
    button.setAttribute("aria-pressed", kind === shownKind);
  }
  const shown = matches.filter((item) => !shownKind || item.kind === shownKind);
  const exact = (item) => nameOf(item).toLowerCase() === wanted;
  fill(one("#results"), [...shown.filter(exact), ...shown.filter((item) => !exact(item))], (item) => {
    const entry = link(item.id, item.kind === "string" ? "text" : "", nameOf(item));
    entry.setAttribute("aria-current", item === current);
    return entry;
  });
}

function useEntry([user, usage, line]) {
  const where = element("span", "where", `  ${USAGES[usage]}  `);
  if (line === undefined) return link(user.id, "", element("b", "", nameOf(user)), where);
  return link(`${user.id}/${line}`, "", element("b", "", nameOf(user)), where, functionLine(user, line).textContent.trim());
}

const nearSight = new IntersectionObserver((seen) => seen.forEach((it) => it.isIntersecting && it.target.colour()), { scrollMargin: "100%" });
const lightName = (root) => all(".name", root).forEach((token) => token.classList.toggle("lit", token.textContent === litName));

/** Shows code in chunks that stay plain text until they come near sight, so that a long function opens at once. */
function showCode(pane, lines, render) {
  pane.replaceChildren();
  for (let first = 0; first < lines.length; first += PAGE_SIZE) {
    const own = lines.slice(first, first + PAGE_SIZE), chunk = pane.appendChild(element("div", "plain", own.join("\n")));
    chunk.colour = () => {
      if (!chunk.classList.replace("plain", "coloured")) return;
      chunk.replaceChildren(...own.map((text, index) => render(text, first + index)));
      lightName(chunk);
    };
    nearSight.observe(chunk);
  }
  pane.firstChild?.colour();
  pane.scrollTo(0, 0);
}

function draw(item) {
  const isFunction = item.kind === "function";
  document.title = `${nameOf(item)} - ${data.title}`;
  one("#title").textContent = nameOf(item);
  one("#facts").textContent = [item.kind, item.address && `at 0x${item.address}`, item.size && `${item.size} bytes`, item.origin].filter(Boolean).join(", ");
  one("#naming").hidden = !isFunction && item.kind !== "data";
  one("#new-name").value = "";
  one("#verdict").replaceChildren(...(item.verdict ?? []).map(([word, detail]) => element("div", "", element("b", word, word), ` ${detail}`)));

  const lines = item.text ? linesOf(item) : definitions.get(item.identifier ?? item.name) ?? [];
  litName = null;
  nearSight.disconnect();
  showCode(one("#c"), lines, (text, at) => {
    const line = isFunction ? functionLine(item, at) : item.kind === "string" ? element("div", "line text", text) : declarationLine(text);
    Object.assign(line.dataset, { at }, item.line && { number: item.line + at });
    return line;
  });
  showCode(one("#instructions"), item.instructions?.split("\n") ?? [], (text, index) => {
    const line = codeLine(text, (kind, token) => byIdentifier.has(token) ? itemLink(byIdentifier.get(token), kind, token) : null);
    line.dataset.at = item.owners[index];
    return line;
  });

  const uses = item.uses ?? [];
  one("#uses-title").textContent = `${isFunction || item.kind === "import" ? "Callers" : "Uses"} (${uses.length})`;
  one("section").hidden = item.kind === "declaration";
  fill(one("#uses"), uses, useEntry);
  all("#results a").forEach((entry) => entry.setAttribute("aria-current", entry.hash === `#${item.id}`));
}

/** Lights up a line of the C and its instructions. */
function light(at) {
  all(".line.lit").forEach((line) => line.classList.remove("lit"));
  const colour = (pane, index) => one(pane).children[Math.floor(index / PAGE_SIZE)]?.colour();
  colour("#c", at);
  current?.owners?.forEach((owner, index) => at >= 0 && owner === at && colour("#instructions", index));
  for (const pane of all(".code")) {
    const lines = at >= 0 ? all(`[data-at="${at}"]`, pane) : [];
    lines.forEach((line) => line.classList.add("lit"));
    reveal(pane, lines[0]);
  }
}

function route() {
  const [prefix, key, line] = location.hash.slice(1).split("/");
  const declared = prefix === "t" && definitions.has(key) && { kind: "declaration", id: `t/${key}`, name: key };
  const item = declared || byId.get(`${prefix}/${key}`) || items.find((item) => item.name === "main") || items.find((item) => item.line) || items[0];
  if (item && item !== current) draw((current = item));
  light(parseInt(line));
}

// A click notes its line in the history first, so that going back returns to it.
one("#panes").onclick = ({ target }) => {
  const at = target.closest(".line")?.dataset.at;
  if (at === undefined) return;
  history.replaceState(null, "", `#${current.id}${at < 0 ? "" : `/${at}`}`);
  if (target.closest("a")) return;
  light(Number(at));
  litName = target.matches(".name") ? target.textContent : null;
  lightName(one("#panes"));
};

function showOptions() {
  const option = ([id, name]) => byId.has(id) && `--rename ${byId.get(id).label}=${name}`;
  one("#options").textContent = [...names].map(option).filter(Boolean).join(" ");
  one("footer").hidden = !names.size;
}

one("#new-name").oninput = ({ target }) => target.setCustomValidity("");
one("#naming").onsubmit = (event) => {
  event.preventDefault();
  const input = one("#new-name"), name = input.value.trim();
  const fault = name && !/^[A-Za-z_]\w*$/.test(name) ? "Give an identifier of C, or nothing for the old name."
    : items.some((item) => item !== current && nameOf(item) === name) ? "Something else has this name." : "";
  input.setCustomValidity(fault);
  if (!input.reportValidity()) return;
  if (name) names.set(current.id, name);
  else names.delete(current.id);
  try { localStorage.setItem(storageKey, JSON.stringify([...names])); } catch { /* The footer still has them. */ }
  input.blur();
  current = null;
  [route, search, showOptions].forEach((update) => update());
};

for (const kind of Object.keys(KINDS)) {
  const button = one("#kinds").appendChild(element("button", ""));
  button.dataset.kind = kind;
  button.onclick = () => {
    shownKind = shownKind === kind ? null : kind;
    search();
  };
}
one("#search").oninput = search;
one("#search").onkeydown = ({ key }) => key === "Enter" && one("#results a")?.click();
one("#back").onclick = () => history.back();
one("#forward").onclick = () => history.forward();
document.onkeydown = (event) => {
  if (event.key === "Escape") return document.activeElement.blur();
  const field = { "/": "#search", n: "#new-name" }[event.key];
  if (!field || event.target.matches?.("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  one(field).select();
};
window.onhashchange = route;
[route, search, showOptions].forEach((update) => update());
