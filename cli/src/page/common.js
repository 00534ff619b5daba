// The page's data, and how to make elements and coloured code of it.

const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const WORDS = new Map(Object.entries(data.words).flatMap(([kind, words]) => words.split(" ").map((word) => [word, kind])));
const TOKEN = /(\/\*.*?(?:\*\/|$)|\/\/.*)|((?:\b[Lu])?"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|(\d[\w.]*)|(\w+)|.[^\w"'\/]*/gs;

/** Cuts a line of C, IR or assembly into [class, text, column]. Punctuation has no class. */
function tokenize(line) {
  return Array.from(line.matchAll(TOKEN), ({ 0: token, 1: comment, 2: text, 3: number, 4: word, index }) => {
    const ofWord = word && (WORDS.get(word) ?? (line[index + word.length] === "(" ? "function" : "name"));
    return [comment ? "comment" : text ? "text" : number ? "number" : ofWord ?? "", token, index];
  });
}

/** A line of code. `special` may give another node for a token. */
function codeLine(text, special = () => null) {
  const line = element("div", "line");
  for (const [kind, token, column] of tokenize(text)) {
    line.append(kind ? special(kind, token, column) ?? element("span", kind, token) : token);
  }
  return line;
}

/** Scrolls a pane to a line in it, unless that is in sight. */
function reveal(pane, line) {
  const top = line ? line.getBoundingClientRect().top - pane.getBoundingClientRect().top : 0;
  if (top < 0 || top > pane.clientHeight - 20) pane.scrollTop += top - pane.clientHeight / 3;
}
