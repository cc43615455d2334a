// What is chosen and what is filtered out, which all three panes share.

const FILTERS = {
  all: () => true,
  critical: (call) => call.critical,
  failed: (call) => call.state === "failed",
  retried: (call) => call.attempts,
};
let onlyNode = null;

function searchable(call) {
  const parts = [call.node, call.id, run.lanes[call.lane].label, call.error, call.output, call.attempts];
  return (call.text ??= parts.flat(2).join("\n").toLowerCase());
}

function applyFilters() {
  const words = byId("search").value.trim().toLowerCase();
  const calls = (onlyNode ? onlyNode.calls.map((number) => run.calls[number]) : run.calls)
    .filter(FILTERS[byId("filter").value])
    .filter((call) => !words || searchable(call).includes(words));
  const all = !onlyNode && calls.length === run.calls.length;
  view.matches = new Set(calls.sort((a, b) => a.start - b.start));
  const dueName = onlyNode?.name.split(" / ").at(-1);
  view.lanes = run.lanes.filter(
    (lane) => all || lane.due.includes(dueName) || lane.calls.some((call) => view.matches.has(call)),
  );
  byId("count").textContent = all ? "" : counted(calls.length, "call");
  byId("only").hidden = !onlyNode;
  byId("only").textContent = `× ${onlyNode?.name}`;
  markNode(onlyNode);
  scroller.scrollTop = 0;
  draw();
}

function chooseCall(call, scroll) {
  if (scroll && !view.matches.has(call)) {
    [onlyNode, byId("search").value, byId("filter").value] = [null, "", "all"];
    applyFilters();
  }
  view.chosen = call;
  if (call) showCall(call);
  else showRun();
  if (scroll) reveal(call);
  else draw();
}

function chooseNode(node) {
  onlyNode = node === onlyNode ? null : node;
  applyFilters();
  const calls = onlyNode ? [...view.matches] : [];
  const call = calls.find((each) => each.state === "failed" && !each.superseded) ?? calls.at(-1);
  chooseCall(call ?? null, !!call);
}

function move(by) {
  const calls = [...view.matches];
  const index = calls.indexOf(view.chosen);
  const call = index < 0 ? calls.at(by > 0 ? 0 : -1) : calls[index + by];
  if (call) chooseCall(call, true);
}

byId("filter").onchange = byId("search").oninput = applyFilters;
byId("only").onclick = () => chooseNode(onlyNode);
byId("summary").onclick = () => chooseCall(null, false);
byId("previous").onclick = () => move(-1);
byId("next").onclick = () => move(1);
document.onkeydown = (event) => {
  if (event.target.matches("input, select") || event.altKey || event.metaKey) return;
  if (event.key === "ArrowLeft" || event.key === "ArrowRight") move(event.key === "ArrowLeft" ? -1 : 1);
  if (event.key === "Escape") chooseCall(null, false);
};

byId("title").textContent = run.target || `Run ${run.id}`;
document.title = `${run.target} ${run.id} · graphai`;
byId("status").textContent = run.status;
byId("status").classList.add(run.status);
byId("facts").textContent = [
  run.target && `run ${run.id}`,
  run.dryRun && "dry run",
  `${counted(run.calls.length, "call")} in ${counted(run.lanes.length, "lane")}`,
  duration(run.elapsed),
].filter(Boolean).join(" · ");
paintGraph();
applyFilters();
showRun();
