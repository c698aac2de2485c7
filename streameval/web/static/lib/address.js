// The reader's choices live in the address, so that a link opens the same view and Back undoes one.

const choices = () => new URLSearchParams(location.hash.slice(1));

function writeChoices(changes, method) {
  const next = choices();
  for (const [key, value] of Object.entries(changes)) {
    if (defined(value)) next.set(key, value);
    else next.delete(key);
  }
  if (`${next}` !== `${choices()}`) history[method](null, "", `#${next}`);
}

/** Change the view; null removes a choice. */
function choose(changes) {
  writeChoices(changes, "pushState");
  dispatchEvent(new Event("hashchange"));
}

/** Put what is already shown in the address, without a step for Back to undo. */
const remember = (changes) => writeChoices(changes, "replaceState");

const spanOf = ({ start, end }) => [start, end];
const spanText = ([start, end]) => `${start}..${end}`;

/** [start, end] from "start..end", or null. */
function parseSpan(text) {
  const ends = (text ?? "").split("..").map(Number);
  const isValid = ends.length === 2 && ends[0] < ends[1] && ends.every((at) => Math.abs(at) < 1e12);
  return isValid ? ends : null;
}
