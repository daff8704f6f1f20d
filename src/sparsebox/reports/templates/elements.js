"use strict";
// Elements are built from nodes and never from markup, so every name stays text.

const data = JSON.parse(document.getElementById("data").textContent);
const find = selector => document.querySelector(selector);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(child => child != null));
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const dot = colour => html("i", { class: "dot", style: `background:${colour ?? "#8883"}` });
const thousands = number => number.toLocaleString("en", { maximumFractionDigits: 2 });
