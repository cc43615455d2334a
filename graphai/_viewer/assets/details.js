// The right-hand pane: one call, or the run as a whole.

function facts(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return make("dl", "", ...shown.flatMap(([key, value]) => [make("dt", "", key), make("dd", "", value)]));
}

function part(heading, pairs, className = "") {
  const box = make("div", "");
  if (pairs?.length) box.append(make("h4", "", heading));
  for (const [key, text] of pairs ?? []) {
    if (key) box.append(make("div", "key", key));
    box.append(make("pre", className, text));
  }
  return box;
}

function showCall(call) {
  const attempts = (call.attempts ?? []).map(([at, error], index) => [
    `Attempt ${index + 1}, failed at ${duration(secondsAt(at))}`,
    error,
  ]);
  byId("details").replaceChildren(
    make("h3", "", call.node, " ", make("span", `badge ${call.state}`, stateName(call.state))),
    facts([
      ["Lane", run.lanes[call.lane].label],
      ["Call", call.id],
      ["Began", `at ${duration(secondsAt(call.start))}`],
      ["Took", duration(call.end - call.start) + (call.critical ? ", on the critical path" : "")],
      ["Later", call.superseded && "a resume went over this part of the run again"],
    ]),
    part("Error", call.error && [["", call.error]], "error"),
    part("Failed attempts", attempts, "error"),
    part("Output", call.output),
    part("Changed in place", call.changed),
    call.output || call.error ? "" : make("p", "note", "It wrote nothing."),
  );
  byId("details").scrollTop = 0;
}

function row(state, name, note, onclick) {
  const button = make("button", "row", make("i", state), make("b", "", name), make("span", "note", note));
  button.title = `${name}: ${stateName(state)}`;
  button.onclick = onclick;
  return button;
}

function nodeRows() {
  const rows = make("div", "");
  for (const node of run.nodes.filter((each) => !each.hidden)) {
    const note = node.calls.length ? counted(node.calls.length, "call") : stateName(node.state);
    rows.append(row(node.state, node.name, note, () => chooseNode(node)));
  }
  return rows;
}

function callRows(heading, calls) {
  const rows = calls.slice(0, 8).map((call) => {
    const { label } = run.lanes[call.lane];
    const name = !call.lane ? call.node : label.endsWith(` ${call.node}`) ? label : `${call.node} in ${label}`;
    return row(call.state, name, duration(call.end - call.start), () => chooseCall(call, true));
  });
  return rows.length ? make("div", "", make("h4", "", heading), ...rows) : "";
}

function unfinished() {
  const all = run.lanes.flatMap((lane) => lane.due.map((node) => [lane.label, node]));
  return all.length ? make("div", "", make("h4", "", counted(all.length, "unfinished call")), facts(all.slice(0, 8))) : "";
}

function showRun() {
  const critical = run.calls.filter((call) => call.critical);
  const failed = run.calls.filter((call) => call.state === "failed" && !call.superseded);
  critical.sort((a, b) => b.end - b.start - (a.end - a.start));
  const questions = run.questions.flatMap(({ node, question, answer }) => [
    [`${node} asked`, question],
    answer === null ? ["", "No answer yet."] : ["Answer", answer],
  ]);
  byId("details").replaceChildren(
    make("h3", "", `Run ${run.id}`),
    facts([
      ["Began", new Date(run.started * 1000).toLocaleString()],
      ["Elapsed", duration(run.elapsed)],
      ["In calls", duration(run.busy)],
      ["First model", run.model],
    ]),
    part("Error", run.error && [["", run.error]], "error"),
    part("Questions", questions),
    callRows(counted(failed.length, "failed call"), failed),
    unfinished(),
    callRows("Longest on the critical path", critical),
    part("Input", run.input),
  );
}
