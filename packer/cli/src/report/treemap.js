"use strict";
// Names come from the input, so they only ever go into textContent and title.

const byId = id => document.getElementById(id);
const root = JSON.parse(byId("sizes").textContent);
const LABEL_HEIGHT = 20;
// The nodes from the root down to the one that is shown. A lone library is opened at once.
let path = root.children?.length === 1 ? [root.children[0]] : [root];

const weight = node => (byId("raw").checked ? node.size : node.stored_size);
const parts = node => (node.children ?? []).filter(weight).sort((a, b) => weight(b) - weight(a));

function bytes(n) {
  if (n < 1e3) return `${n} B`;
  if (n < 999950) return `${(n / 1e3).toFixed(1)} kB`;
  return n < 999950e3 ? `${(n / 1e6).toFixed(1)} MB` : `${(n / 1e9).toFixed(2)} GB`;
}

function element(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

// Lays nodes out in strips along the shorter side, each as long as its boxes get more square.
function squarify(nodes, { x, y, w, h }) {
  const placed = [];
  let left = nodes.reduce((sum, node) => sum + weight(node), 0);
  for (let start = 0; start < nodes.length; ) {
    const side = Math.min(w, h);
    let end = start, sum = 0, best = Infinity;
    for (; end < nodes.length; end++) {
      const next = sum + weight(nodes[end]);
      const depth = (Math.max(w, h) * next) / left;
      const length = node => (side * weight(node)) / next;
      const worst = Math.max(length(nodes[start]) / depth, depth / length(nodes[end]));
      if (worst > best) break;
      [best, sum] = [worst, next];
    }
    const depth = (Math.max(w, h) * sum) / left;
    let along = 0;
    for (const node of nodes.slice(start, end)) {
      const length = (side * weight(node)) / sum;
      placed.push([node, w >= h ? { x, y: y + along, w: depth, h: length } : { x: x + along, y, w: length, h: depth }]);
      along += length;
    }
    if (w >= h) [x, w] = [x + depth, w - depth];
    else [y, h] = [y + depth, h - depth];
    [start, left] = [end, left - sum];
  }
  return placed;
}

function box(node, { x, y, w, h }, hue, opens) {
  const hasRoom = w > 34 && h > 15;
  const name = node.name.slice(path.at(-1) === root ? node.name.lastIndexOf("/") + 1 : 0);
  const div = element(byId("treemap"), "div", hasRoom ? `${name}  ${bytes(weight(node))}` : "");
  div.className = hasRoom ? "box" : "box bare";
  div.title = `${node.name}\n${bytes(node.stored_size)} stored, ${bytes(node.size)} before compression`;
  div.style.cssText = `left:${x}px; top:${y}px; width:${w}px; height:${h}px; --hue:${hue}`;
  if (opens.children) {
    div.classList.add("opens");
    div.onclick = () => show([...path, opens]);
  }
  return div;
}

function drawTreemap(node) {
  const map = byId("treemap");
  map.replaceChildren();
  const whole = { x: 0, y: 0, w: map.clientWidth, h: map.clientHeight };
  squarify(parts(node), whole).forEach(([child, at], index) => {
    const hue = (210 + index * 47) % 360;
    box(child, at, hue, child);
    const inside = { x: at.x + 3, y: at.y + LABEL_HEIGHT, w: at.w - 6, h: at.h - LABEL_HEIGHT - 3 };
    if (inside.w < 12 || inside.h < 12) return;
    for (const [part, place] of squarify(parts(child), inside)) {
      const div = box(part, place, hue, child);
      div.classList.add("inner");
      div.classList.toggle("tall", place.w > 56 && place.h > 34);
    }
  });
}

function drawTable(node) {
  const table = byId("parts");
  table.replaceChildren();
  const heading = element(table, "tr");
  for (const text of ["stored", "before compression", "share", "name"]) element(heading, "th", text);
  for (const child of parts(node)) {
    const row = element(table, "tr");
    const share = `${((100 * weight(child)) / weight(node)).toFixed(1)}%`;
    for (const text of [bytes(child.stored_size), bytes(child.size), share]) element(row, "td", text);
    const name = element(element(row, "td"), child.children ? "button" : "span", child.name);
    if (child.children) name.onclick = () => show([...path, child]);
  }
}

function show(nodes) {
  path = nodes;
  byId("path").replaceChildren();
  path.forEach((node, depth) => {
    if (depth > 0) byId("path").append(" › ");
    const button = element(byId("path"), "button", node.name);
    button.disabled = depth === path.length - 1;
    button.onclick = () => show(path.slice(0, depth + 1));
  });
  drawTable(path.at(-1));
  drawTreemap(path.at(-1));
}

byId("raw").onchange = window.onresize = () => show(path);
show(path);
