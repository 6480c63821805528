// The script of labelling.html. studies/labelling/page.py writes the `job` that it works on.
// A label is a class's name, a number's text, or a list of names.
// Users' text reaches the page only through textContent and value, so it is never markup.
"use strict";

const element = (id) => document.getElementById(id);
const job = JSON.parse(element("job").textContent);
const images = job.images;
const pictureAt = (place) => element("pictures").content.children[place].textContent;
const isNumber = job.kind === "regression";
const isList = job.kind === "multilabel";
const canAdd = isList || job.kind === "classification";
const noun = isList ? "label" : "class";
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const FEWEST = 3; // Pictures of a class: one for each split.
const CLASS_KEYS = "1234567890abcdefhijklmopqrtwxy"; // Without the letters of COMMANDS.

// What a reload keeps. An answer has a `label` or is `skipped`, and may have a `group`.
let work = { answers: images.map(() => ({})), added: [], history: [], at: 0, grid: false };
let anchor = null; // In the grid, the pictures from here to `work.at` are chosen.
let revealed = false;
let zoom = 1;

// Remembering

function recall() {
  try {
    work = JSON.parse(localStorage.getItem(job.id)) ?? work;
  } catch {
    element("forgetful").hidden = false;
  }
}

function remember() {
  try {
    localStorage.setItem(job.id, JSON.stringify(work));
  } catch {
    element("forgetful").hidden = false;
  }
}

// Answering

const classes = () => [...job.classes, ...work.added];
const isAnswered = (answer) => answer.skipped || answer.label !== undefined;
const lacksGroup = (answer) => job.needsGroups && answer.label !== undefined && !answer.group;

// What would be saved for this picture, or null if it would be left out.
function labelOf(place) {
  const answer = work.answers[place];
  return answer.skipped ? null : (answer.label ?? images[place].label);
}

function chosen() {
  const ends = [anchor ?? work.at, work.at];
  const first = Math.min(...ends);
  return Array.from({ length: Math.max(...ends) - first + 1 }, (_, step) => first + step);
}

// One step that `undo` takes back. `edit` gives the new fields of the answer at a place.
function record(edit) {
  const before = chosen().map((place) => [place, work.answers[place]]);
  work.history.push({ before, added: work.added });
  for (const [place, answer] of before) work.answers[place] = { ...answer, ...edit(place) };
  element("saved").hidden = true;
  remember();
}

function undo() {
  const step = work.history.pop();
  if (!step) return;
  for (const [place, answer] of step.before) work.answers[place] = answer;
  work.added = step.added;
  element("saved").hidden = true;
  go(step.before[0][0]);
}

function setLabel(labelAt) {
  record((place) => ({ label: labelAt(place), skipped: false }));
}

function pick(name) {
  const isOn = isList && labelOf(work.at)?.includes(name);
  const toggled = (place) => {
    const others = (labelOf(place) ?? []).filter((each) => each !== name);
    return isOn ? others : [...others, name].sort();
  };
  setLabel(isList ? toggled : () => name);
  if (!classes().includes(name)) work.added = [...work.added, name];
  remember();
  if (isList) show();
  else advance();
}

function skip() {
  record(() => ({ label: undefined, skipped: true }));
  advance();
}

// Takes a number that was typed. Returns false if the text is none.
function takeNumber() {
  const text = element("number").value.trim();
  if (!text || chosen().every((place) => work.answers[place].label === text)) return true;
  if (!NUMBER.test(text) || !Number.isFinite(Number(text))) {
    element("problem").textContent = "Type a number alone, with a point for decimals, as in 12.5.";
    return false;
  }
  setLabel(() => text);
  return true;
}

// Enter: the label is right as it stands.
function confirmLabel() {
  if (!takeNumber()) return;
  const standing = (place) => labelOf(place) ?? images[place].label ?? (isList ? [] : undefined);
  if (standing(work.at) === undefined) return;
  if (chosen().some((place) => work.answers[place].label === undefined)) setLabel(standing);
  advance();
}

function setGroup() {
  const group = element("group").value.trim();
  for (const place of chosen()) work.answers[place] = { ...work.answers[place], group };
  element("saved").hidden = true;
  remember();
}

// A name that differs from a class only in case is that class.
function addClass() {
  const typed = element("typed").value.trim().normalize();
  if (!typed) return element("typed").focus();
  const known = classes().find((name) => name === typed) ?? classes().find(isTyped);
  stopTyping();
  pick(known ?? typed);
}

const folded = (text) => text.trim().normalize().toLowerCase();
const isTyped = (name) => folded(name) === folded(element("typed").value);
const found = () => classes().filter((name) => folded(name).includes(folded(element("typed").value)));

// Enter in that field takes the only class that fits, and adds a name that fits none.
function enterName() {
  const fitting = found();
  if (fitting.length === 1) element("typed").value = fitting[0];
  if (fitting.length <= 1 || fitting.some(isTyped)) addClass();
}

// Moving about

function go(place) {
  work.at = Math.max(0, Math.min(images.length - 1, place));
  anchor = null;
  revealed = false;
  setZoom(1);
  remember();
  show();
}

function move(step) {
  if (takeNumber()) go(work.at + step);
}

// To the next picture; after the last, to the first that still lacks an answer.
function advance() {
  if (chosen().some((place) => lacksGroup(work.answers[place]))) {
    show();
    element("problem").textContent = "Now type this picture's group, and press Enter.";
    return element("group").focus();
  }
  const last = chosen().at(-1);
  const open = work.answers.findIndex((answer) => !isAnswered(answer));
  go(last + 1 < images.length ? last + 1 : open < 0 ? last : open);
}

function switchView() {
  if (!takeNumber()) return;
  work.grid = !work.grid;
  go(work.at);
}

function reveal() {
  revealed = true;
  showGuess();
}

function setZoom(factor) {
  zoom = Math.max(1, Math.min(16, factor));
  element("picture").style.transform = `scale(${zoom})`;
  element("stage").style.cursor = zoom > 1 ? "zoom-out" : "zoom-in";
}

function toggleZoom() {
  if (work.grid) return switchView();
  setZoom(zoom > 1 ? 1 : 3);
}

function follow(pointer) {
  const { left, top } = element("stage").getBoundingClientRect();
  element("picture").style.transformOrigin = `${pointer.clientX - left}px ${pointer.clientY - top}px`;
}

// Showing

function make(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function words(label) {
  return isList ? label.join(", ") || "no label" : label;
}

// Classes that are digits, as grades often are, have those digits as their keys.
function keys() {
  const own = job.classes.every((name) => /^\d$/.test(name)) ? job.classes : [];
  return [...own, ...[...CLASS_KEYS].filter((key) => !own.includes(key))];
}

function stateOf(place) {
  const { label, skipped } = work.answers[place];
  const old = images[place].label;
  if (skipped) return "Skipped";
  if (label === undefined) return old === null ? "Not labelled yet" : `Labelled ${words(old)}`;
  if (old === null) return `✓ ${words(label)}`;
  return words(label) === words(old) ? `✓ Kept ${words(old)}` : `✓ ${words(label)}, was ${words(old)}`;
}

function show() {
  const image = images[work.at];
  const answer = work.answers[work.at];
  const places = chosen();
  const done = work.answers.filter(isAnswered).length;
  const last = work.history.at(-1)?.before[0][0];
  element("last").textContent = last === undefined ? "" : `Picture ${last + 1}: ${stateOf(last)}`;
  element("progress").textContent = `${done} of ${images.length} done`;
  element("finished").hidden = done < images.length || !element("saved").hidden;
  element("place").textContent =
    places.length > 1 ? `${places.length} pictures` : `Picture ${work.at + 1} of ${images.length}`;
  element("name").textContent = image.name;
  element("state").textContent = stateOf(work.at);
  element("caution").textContent = image.caution;
  element("problem").textContent = "";
  element("group").value = answer.group ?? "";
  element("previous").disabled = work.at === 0;
  element("next").disabled = work.at === images.length - 1;
  element("undo").disabled = !work.history.length;
  element("view").lastChild.textContent = work.grid ? "Show one picture" : "Show a grid";
  element("stage").hidden = element("stageHelp").hidden = work.grid;
  element("grid").hidden = element("gridHelp").hidden = !work.grid;
  if (work.grid) showGrid(places);
  else element("picture").src = pictureAt(work.at);
  showGuess();
  showClasses();
  showConfirm();
  if (isNumber) {
    element("number").value = places.length > 1 ? "" : (answer.label ?? "");
    element("number").focus();
    element("number").select();
  }
}

// A picture that has no label yet is judged without the guess, unless the labeller asks.
function showGuess() {
  const { guess, label } = images[work.at];
  const isShown = revealed || label !== null;
  element("guess").textContent = isShown ? guess : "";
  element("reveal").hidden = isShown;
}

function showClasses() {
  const [all, allKeys] = [classes(), keys()];
  const current = [labelOf(work.at)].flat();
  const buttons = found().map((name) => {
    const button = make("button");
    const key = allKeys[all.indexOf(name)];
    if (key) button.append(make("kbd", key.toUpperCase()));
    button.append(make("span", name));
    button.setAttribute("aria-pressed", current.includes(name));
    button.onclick = () => {
      element("typed").value = "";
      pick(name);
    };
    return button;
  });
  element("classes").replaceChildren(...buttons);
}

function showConfirm() {
  const label = labelOf(work.at) ?? images[work.at].label;
  let text = label === null ? "" : `Keep ${words(label)}`;
  if (isList) text = `Done: ${words(label ?? [])}`;
  const old = images[work.at].label;
  if (isNumber) text = old === null ? "Take this number" : `Take this number, or keep ${label}`;
  element("confirm").lastChild.textContent = text;
  element("confirm").hidden = !text;
}

function showGrid(places) {
  const grid = element("grid");
  if (!grid.children.length) grid.append(...images.map(tile));
  [...grid.children].forEach((figure, place) => {
    const answer = work.answers[place];
    figure.lastChild.textContent = figure.title = stateOf(place);
    figure.classList.toggle("chosen", places.includes(place));
    figure.classList.toggle("answered", answer.label !== undefined);
    figure.classList.toggle("skipped", Boolean(answer.skipped));
  });
  grid.children[work.at].scrollIntoView({ block: "nearest" });
}

function tile(image, place) {
  const figure = make("figure");
  const picture = Object.assign(make("img"), { loading: "lazy", src: pictureAt(place), alt: image.name });
  figure.append(picture, make("figcaption"));
  figure.ondblclick = switchView;
  figure.onclick = (click) => {
    if (click.shiftKey) {
      anchor ??= work.at;
      work.at = place;
      show();
    } else {
      move(place - work.at);
    }
  };
  return figure;
}

// Saving

// As data/csv_formulas.py does, so that no spreadsheet runs what was typed.
function escaped(text) {
  const isFormula = /^'*(\s*[=+\-@]|[\t\r])/.test(text) && !NUMBER.test(text.replace(/^'+/, ""));
  return isFormula ? `'${text}` : text;
}

function csvLine(cells) {
  return cells.map((cell) => `"${escaped(cell).replaceAll('"', '""')}"`).join(",") + "\r\n";
}

// As label_table.py does: a name that would not be read back as it is goes in a list of one.
function cellOf(label) {
  if (isList) return JSON.stringify(label);
  const isAwkward = job.awkward.includes(label) || /^[[{(]/.test(label);
  return isAwkward ? JSON.stringify([label]) : label;
}

function rowOf(place) {
  const row = [...images[place].row];
  row[job.header.indexOf("label")] = cellOf(labelOf(place));
  if (job.needsGroups) row[job.header.indexOf("group")] = work.answers[place].group;
  return row;
}

function otherRows() {
  const bytes = Uint8Array.from(atob(job.otherRows), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).blob();
}

async function save() {
  if (!takeNumber()) return;
  const ungrouped = work.answers.findIndex(lacksGroup);
  if (ungrouped >= 0) {
    go(ungrouped);
    element("problem").textContent = "Not saved yet: type this picture's group, or skip it.";
    return element("group").focus();
  }
  const kept = [...images.keys()].filter((place) => labelOf(place) !== null);
  const lines = [job.header, ...kept.map(rowOf)].map(csvLine);
  // Excel reads UTF-8 only after a byte order mark.
  const file = new Blob(["\ufeff", ...lines, await otherRows()], { type: "text/csv" });
  Object.assign(make("a"), { href: URL.createObjectURL(file), download: job.fileName }).click();
  const given = work.answers.filter((answer) => answer.label !== undefined).length;
  element("saved").firstChild.textContent =
    `Saved ${job.fileName} among your downloads, with your labels for ${given} of these ` +
    `${images.length} pictures, and ${images.length - kept.length} left out.`;
  const size = (name) => kept.filter((place) => [labelOf(place)].flat().includes(name)).length;
  const rare = work.added.filter((name) => size(name) > 0 && size(name) < FEWEST);
  element("rare").textContent = rare.length
    ? `To be trained on, a new ${noun} needs ${FEWEST} pictures, and these have fewer: ${rare.join(", ")}.`
    : "";
  element("saved").hidden = false;
  show();
}

// Keys and clicks

const COMMANDS = {
  arrowleft: () => move(-1),
  arrowright: () => move(1),
  enter: confirmLabel,
  escape: () => setZoom(1),
  g: reveal,
  n: () => element("typed").focus(),
  s: skip,
  u: undo,
  v: switchView,
  z: toggleZoom,
};

function onKey(press) {
  if (press.isComposing || press.altKey) return;
  const key = press.key.toLowerCase();
  const field = press.target;
  let action;
  if (field === element("typed")) {
    action = { enter: enterName, escape: stopTyping }[key];
  } else if (field === element("group")) {
    action = { enter: leaveGroup, escape: () => field.blur() }[key];
  } else if (press.ctrlKey || press.metaKey) {
    action = { s: save, z: undo }[key];
  } else if (key === "enter" && field.matches("button, summary")) {
    return; // It was reached with Tab, and Enter presses it.
  } else if (key.startsWith("arrow") && field.value && field.selectionStart === field.selectionEnd) {
    return; // The caret moves within the number.
  } else {
    const name = classes()[keys().indexOf(key)];
    action = name === undefined ? COMMANDS[key] : () => pick(name);
  }
  if (!action) return;
  press.preventDefault();
  // A key that is held down must not answer for pictures that nobody saw.
  if (!press.repeat || key.startsWith("arrow")) action();
}

function stopTyping() {
  element("typed").value = "";
  element("typed").blur();
  showClasses();
}

function leaveGroup() {
  element("group").blur();
  if (isAnswered(work.answers[work.at])) advance();
  else if (isNumber) element("number").focus();
}

function start() {
  element("ask").textContent = job.ask;
  element("typed").placeholder = `Add or find a ${noun}`;
  element("grouping").hidden = !job.needsGroups;
  element("measuring").hidden = !isNumber;
  element("classes").hidden = isNumber;
  element("adding").hidden = !canAdd;
  const clicks = {
    add: addClass,
    confirm: confirmLabel,
    next: () => move(1),
    previous: () => move(-1),
    reveal,
    save,
    skip,
    stage: toggleZoom,
    undo,
    view: switchView,
  };
  for (const [id, action] of Object.entries(clicks)) element(id).onclick = action;
  element("group").oninput = setGroup;
  element("typed").oninput = showClasses;
  element("stage").onpointermove = element("stage").onpointerdown = follow;
  element("stage").onwheel = (turn) => {
    turn.preventDefault();
    setZoom(zoom * 1.002 ** -turn.deltaY);
  };
  document.onkeydown = onKey;
  // A button that kept the focus after a click would be pressed again by Enter.
  document.onmousedown = (click) => {
    if (!click.target.closest("button, summary")) return;
    click.preventDefault();
    if (document.activeElement !== element("number")) document.activeElement.blur();
  };
  // A second tab must not write old answers over those of the first.
  window.onstorage = () => {
    recall();
    show();
  };
  recall();
  show();
}

if (images.length) start();
