// Shows the stages that are switched on side by side, and lights up what belongs to the value or line clicked.

const { stages, lines } = data;
lines.forEach((line) => (line.tokens = tokenize(line.text)));
let selection = { name: null, origins: new Set() };
let drawn = null;

/** The instructions behind some statements: their own, and those that have no statement left in the stage. */
function instructionsOf(stage, origins) {
  const kept = new Set(stage.rows.filter(([, change]) => change !== "removed").map(([line]) => lines[line].origin));
  const found = new Set(origins.filter(Boolean));
  for (const origin of found) for (const input of data.inputs[origin] ?? []) if (!kept.has(input)) found.add(input);
  return found;
}

function light() {
  const { name, origins } = selection;
  all(".name").forEach((token) => token.classList.toggle("lit", token.textContent === name));
  all(".line").forEach((line) => line.classList.toggle("lit", origins.has(line.dataset.origin)));
  const blocks = new Set();
  let block;
  for (const [line, change] of drawn.rows) {
    const { tokens, origin } = lines[line];
    if (change === "removed") continue;
    if (tokens[1]?.[1] === ":") block = tokens[0][1];
    if (origins.has(origin)) blocks.add(block);
  }
  all(".node").forEach((node) => node.classList.toggle("lit", blocks.has(node.dataset.block)));
  for (const stage of stages) {
    stage.button.classList.toggle("touched", stage.rows.some(([line, change]) => change && origins.has(lines[line].origin)));
  }
}

function select(name, origins, source) {
  selection = { name, origins };
  light();
  for (const code of all(".code").filter((code) => !code.contains(source))) {
    reveal(code, code.querySelector(".line.lit:not(.removed)") ?? code.querySelector(".name.lit"));
  }
}

function draw(stage) {
  if (!stage.graph.length || stage === drawn) return;
  drawn = stage;
  one("#graph-title").textContent = `Blocks after ${stage.name}`;
  one("#graph").replaceChildren(drawGraph(stage.graph));
  one(".node").scrollIntoView({ block: "nearest", inline: "center" });
}

function column(stage) {
  const [verdict, reason] = stage.verdict ?? ["", ""];
  const heading = element("h2", "", `${stage.name} `, element("span", verdict, verdict));
  const notes = element("ul", "notes");
  for (const { title, details, origins } of stage.notes) {
    const note = element("li", "", element("b", "", title), ...details.map((detail) => element("code", "", detail)));
    note.onclick = () => select(null, instructionsOf(stage, origins), note);
    notes.append(note);
  }
  const code = element("div", "code");
  for (const [index, change] of stage.rows) {
    const { text, origin } = lines[index], line = codeLine(text);
    if (change) line.classList.add(change);
    if (origin) line.dataset.origin = origin;
    code.append(line);
  }
  code.onclick = ({ target }) => {
    const name = target.matches(".name") ? target.textContent : null;
    // A value comes from the line that assigns it, if there is just one.
    const assigns = (line) => line.querySelector(".name")?.textContent === name && line.textContent.split(name)[1].match(/^(:\d+)? = /);
    const writers = name ? all(".line:not(.removed)", code).filter(assigns) : [];
    const line = writers.length === 1 && writers[0].dataset.origin ? writers[0] : target.closest(".line");
    draw(stage);
    select(name, instructionsOf(stage, [line?.dataset.origin]), target);
  };
  return element("section", "", element("div", "", heading, element("p", "", reason || stage.summary)), notes, code);
}

function toggle(stage) {
  stage.column ??= column(stage);
  stage.isOpen = !stage.isOpen;
  stage.button.setAttribute("aria-pressed", stage.isOpen);
  const next = stages.slice(stages.indexOf(stage) + 1).find((later) => later.isOpen);
  if (!stage.isOpen) return stage.column.remove();
  one("#stages").insertBefore(stage.column, next?.column ?? null);
  draw(stage);
}

for (const stage of stages) {
  const isDoubtful = stage.verdict && stage.verdict[0] !== "proved";
  const mark = isDoubtful ? ` (${stage.verdict[0]})` : stage.notes.some((note) => note.title.startsWith("division")) ? " \u00f7" : "";
  stage.button = Object.assign(element("button", "", stage.name + mark), { title: stage.summary });
  stage.button.onclick = () => {
    toggle(stage);
    light();
    if (stage.isOpen) stage.column.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  one("#steps").append(stage.button);
}

one("#graph").onclick = ({ target }) => {
  const label = target.closest(".node")?.dataset.block, origins = [];
  let block;
  for (const [line, change] of drawn.rows) {
    if (change === "removed") continue;
    if (lines[line].tokens[1]?.[1] === ":") block = lines[line].tokens[0][1];
    if (label && block === label) origins.push(lines[line].origin);
  }
  select(label, instructionsOf(drawn, origins), target);
};
document.onkeydown = ({ key }) => key === "Escape" && select(null, new Set(), null);

const checked = stages.filter((stage) => stage.verdict), proved = checked.filter((stage) => stage.verdict[0] === "proved");
document.title = `${data.title} - minidec explain`;
one("#title").textContent = data.title;
Object.assign(one("#proof"), {
  textContent: `${proved.length} of ${checked.length} steps proved`,
  className: proved.length === checked.length ? "proved" : "undecided",
});
[stages[0], stages.at(-2), stages.at(-1)].forEach(toggle);
