// Elements. Strings only ever become text nodes or attribute values, never markup.

const find = (selector) => document.querySelector(selector);
const defined = (value) => value !== null && value !== undefined;
const present = (children) => children.flat(Infinity).filter((c) => defined(c) && c !== false);

/** el("td.name", {title}, ...children); false and null children are left out. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name === "style")
        Object.entries(value).forEach((rule) => node.style.setProperty(...rule));
      else if (defined(value)) node.setAttribute(name, value);
    }
  }
  present(children).forEach((child) => node.append(child));
  return node;
}

/** Give a node these children, keeping what is already right, and so focus and selections. */
function fill(node, ...children) {
  const wanted = present(children).map((c) => (c instanceof Node ? c : document.createTextNode(c)));
  wanted.forEach((next, index) => {
    const old = node.childNodes[index];
    if (!old) node.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (!old.isEqualNode(next)) update(old, next);
  });
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = next.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    // The policy forbids writing the style attribute, but not the style object.
    if (name === "style") old.style.cssText = next.style.cssText;
    else if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else old.removeAttribute(name);
  }
  fill(old, ...next.childNodes);
}

/** Call back with the value of any button inside a node that has the attribute data-KEY. */
function onPick(node, key, callback) {
  node.addEventListener("click", (event) => {
    const button = event.target.closest(`button[data-${key}]`);
    if (button) callback(button.dataset[key]);
  });
}

/** The attributes of a button for onPick. It is shown as pressed if its value is the chosen one. */
const pickable = (key, value, chosen) => ({
  type: "button",
  [`data-${key}`]: value,
  "aria-pressed": chosen === undefined ? null : value === chosen,
});

function segmented(label, key, options, chosen) {
  const buttons = options.map(([value, text]) => el("button", pickable(key, value, chosen), text));
  return el("div.segmented", { role: "group", "aria-label": label }, buttons);
}

/** A name from the user's data. It is never cut short, and wraps after a separator if it can. */
function userText(text) {
  const words = text.match(/[^_/.]+[_/.]*|[_/.]+/g) ?? [];
  return el(
    "bdi.name",
    { title: text },
    words.map((word, at) => [at > 0 && el("wbr"), word]),
  );
}

/** A class's name, which opens what the class is confused with. */
const classButton = (name) => el("button.link", pickable("class", name), userText(name));

const meter = (share, tone = "plain") =>
  el(`span.meter.${tone}`, { style: { "--share": share ?? 0 } });
const shareCell = (share, tone) => [meter(share, tone), percent(share)];
const fact = (label, value, tone = "plain") =>
  el(`div.fact.${tone}`, el("dt", label), el("dd", value));
const caption = (card, ...text) => fill(card.querySelector(".head p"), text);
const fillBody = (card, ...children) => fill(card.querySelector(".body"), children);
