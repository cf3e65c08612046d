// The page is described as plain objects, and the document is patched to match. So users' text only ever
// becomes text nodes and attributes, and a refresh disturbs no selection, tooltip or open list.

/** `tag` may end in classes, as in "p.quiet". Children that are false, null or undefined are left out. */
export function el(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  return {
    name,
    attributes: { ...attributes, class: [...classes, attributes.class].filter(Boolean).join(" ") || undefined },
    children,
  };
}

function patchElement(element, { attributes: { style = {}, ...attributes }, children }) {
  for (const name of element.getAttributeNames())
    if (name !== "style" && name !== "open" && attributes[name] === undefined) element.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined && element.getAttribute(name) !== String(value)) element.setAttribute(name, value);

  // The content security policy forbids the style attribute, but not this.
  for (const name of [...element.style]) if (!(name in style)) element.style.removeProperty(name);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  render(element, children);
}

export function render(parent, ...content) {
  let node = parent.firstChild;

  for (const child of content.flat(Infinity)) {
    if (child === false || child === null || child === undefined) continue;
    const isText = typeof child !== "object";
    if (node?.nodeName.toLowerCase() !== (isText ? "#text" : child.name)) {
      const fresh = isText ? document.createTextNode("") : document.createElement(child.name);
      node ? node.replaceWith(fresh) : parent.append(fresh);
      node = fresh;
    }
    if (!isText) patchElement(node, child);
    else if (node.data !== String(child)) node.data = child;
    node = node.nextSibling;
  }
  while (node?.nextSibling) node.nextSibling.remove();
  node?.remove();
}
