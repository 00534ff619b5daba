"use strict";
// Draws a control-flow graph in layers. An edge takes a place in each layer that it crosses, so it passes between blocks.

const LAYER = 56, NODE_WIDTH = 46, NODE_HEIGHT = 22, GAP = 14, MARGIN = 20;
/** An edge that crosses more layers is drawn straight, which keeps huge graphs quick. */
const MAX_DETOUR = 60;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function reversePostorder(blocks) {
  const order = [], seen = new Set([0]), stack = [[0, [...blocks[0][1]]]];
  while (stack.length) {
    const [block, rest] = stack.at(-1), next = rest.pop();
    if (next === undefined) order.push(block), stack.pop();
    else if (!seen.has(next)) seen.add(next), stack.push([next, [...blocks[next][1]]]);
  }
  return order.reverse();
}

/** Gives every block and every crossing a layer, and the places above it that it hangs from. */
function layOut(blocks) {
  const order = reversePostorder(blocks), layers = [], edges = [];
  const nodes = new Map(order.map((block, rank) => [block, { block, rank, layer: 0, above: [], width: NODE_WIDTH }]));
  for (const from of nodes.values()) {
    blocks[from.block][1].forEach((target, branch, all) => {
      const to = nodes.get(target), isBack = to.rank <= from.rank;
      if (!isBack) to.layer = Math.max(to.layer, from.layer + 1);
      edges.push({ from, to, isBack, kind: all.length === 2 ? ["yes", "no"][branch] : "" });
    });
  }
  const place = (node) => ((layers[node.layer] ??= []).push(node), node);
  nodes.forEach(place);
  for (const edge of edges) {
    const [top, bottom] = edge.isBack ? [edge.to, edge.from] : [edge.from, edge.to];
    const [first, last] = edge.isBack ? [top.layer, bottom.layer] : [top.layer + 1, bottom.layer - 1];
    let previous = top;
    edge.crossings = [];
    for (let layer = first; layer <= last && last - first < MAX_DETOUR; layer++) {
      edge.crossings.push((previous = place({ layer, above: [previous], width: 0 })));
    }
    if (edge.isBack) edge.crossings.reverse();
    else bottom.above.push(previous);
  }
  for (const layer of layers) {
    const wish = (node) => node.above.reduce((sum, other) => sum + (other.x ?? wish(other) + 1), 0) / (node.above.length || 1);
    layer.map((node) => [node, wish(node)]).forEach(([node, x]) => (node.wish = x));
    layer.sort((a, b) => a.wish - b.wish);
    let edge = -Infinity;
    for (const node of layer) {
      node.x = Math.max(node.wish, edge + node.width / 2);
      edge = node.x + node.width / 2 + GAP;
    }
    const drift = layer.reduce((sum, node) => sum + node.x - node.wish, 0) / layer.length;
    layer.forEach((node) => (node.x -= drift));
  }
  return { nodes: [...nodes.values()], places: layers.flat(), edges, height: layers.length * LAYER };
}

function edgePath({ from, to, isBack, crossings }) {
  const top = (node) => node.layer * LAYER, bottom = (node) => top(node) + NODE_HEIGHT;
  let [x, y] = [from.x + (isBack ? 12 : 0), bottom(from)], path = `M${x} ${y}`;
  const curve = (toX, toY, leave, arrive) => {
    path += `C${x} ${y + leave} ${toX} ${toY - arrive} ${toX} ${toY}`;
    [x, y] = [toX, toY];
  };
  const pull = isBack ? -16 : 16;
  crossings.forEach((crossing, index) => {
    const [enter, leave] = isBack ? [bottom(crossing), top(crossing)] : [top(crossing), bottom(crossing)];
    curve(crossing.x, enter, index ? pull : 16, pull);
    path += `V${(y = leave)}`;
  });
  curve(to.x + (isBack ? 12 : 0), top(to), isBack ? -20 : 16, isBack ? 20 : 16);
  return path;
}

/** `blocks` holds the label and the successors of each. */
function drawGraph(blocks) {
  const { nodes, places, edges, height } = layOut(blocks);
  const left = places.reduce((least, node) => Math.min(least, node.x - node.width / 2), 0) - MARGIN;
  const width = places.reduce((most, node) => Math.max(most, node.x + node.width / 2), 0) + MARGIN - left;
  const arrow = { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 5, markerHeight: 5, orient: "auto" };
  const drawing = svg("svg", { width, height: height + MARGIN, viewBox: `${left} ${-MARGIN} ${width} ${height + MARGIN}` });
  drawing.append(svg("marker", arrow, svg("path", { d: "M0 0L6 3L0 6z" })));
  for (const edge of edges) drawing.append(svg("path", { d: edgePath(edge), class: `edge ${edge.kind} ${edge.isBack ? "back" : ""}` }));
  for (const { block, x, layer } of nodes) {
    const [label, successors] = blocks[block];
    drawing.append(svg("g", { class: successors.length ? "node" : "node exit", "data-block": label, transform: `translate(${x} ${layer * LAYER})` },
      svg("rect", { x: -NODE_WIDTH / 2, width: NODE_WIDTH, height: NODE_HEIGHT, rx: 4 }),
      svg("text", { y: NODE_HEIGHT / 2 }, label)));
  }
  return drawing;
}
