// Colours the picture, or lists the nodes when there is none.

const shapes = [...document.querySelectorAll("[data-shape]")];

function paintGraph() {
  const svg = document.querySelector("#picture svg");
  if (!svg) {
    byId("picture").append(nodeRows(), make("p", "note", run.noPicture));
    return;
  }
  // It shrinks to fit only while its text stays legible.
  const { width, height } = svg.viewBox.baseVal;
  Object.assign(svg.style, {
    minWidth: `${width * 0.65}px`,
    minHeight: `${height * 0.65}px`,
    maxWidth: `${width * 1.3}px`,
    maxHeight: `${height * 1.3}px`,
  });
  for (const shape of shapes) {
    const node = run.nodes[shape.dataset.shape];
    const title = document.createElementNS(svg.namespaceURI, "title");
    title.textContent = `${node.name}: ${stateName(node.state)}, ${counted(node.calls.length, "call")}`;
    shape.prepend(title);
    shape.classList.add(node.state);
    shape.setAttribute("tabindex", 0);
    shape.setAttribute("role", "button");
    shape.onclick = () => chooseNode(node);
    shape.onkeydown = (event) => event.key === "Enter" && chooseNode(node);
  }
  const picture = byId("picture");
  const start = svg.querySelector("[data-kind=node]").getBoundingClientRect();
  picture.scrollLeft = start.left - picture.getBoundingClientRect().left - picture.clientWidth / 2;
}

function markNode(node) {
  shapes.forEach((shape) => shape.classList.toggle("chosen", run.nodes[shape.dataset.shape] === node));
}

byId("enlarge").onclick = ({ target }) => {
  target.setAttribute("aria-pressed", document.querySelector("main").classList.toggle("enlarged"));
};
