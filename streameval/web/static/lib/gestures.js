// Zooming and panning a horizontal range with a mouse or fingers.

const DRAG_PIXELS = 5;
const WHEEL_PIXELS_PER_DOUBLING = 100;

const zoomed = ([start, end], factor, centre = (start + end) / 2) => [
  centre + (start - centre) * factor,
  centre + (end - centre) * factor,
];
const shifted = ([start, end], share) => [start, end].map((at) => at + share * (end - start));

/**
 * The mouse drags out a range. One finger pans and two pinch. The wheel zooms with Ctrl or ⌘
 * held, which is also how a trackpad reports a pinch; alone it scrolls the page.
 *
 * `chart` has range(), zoom(range), select(range or null), point(position or null), open(position).
 */
function onGestures(surface, chart) {
  const pointers = new Map(); // each is {from, to}, as shares of the surface's width
  let origin = null;
  let hasMoved = false;

  function shareAt({ clientX }) {
    const { left, width } = surface.getBoundingClientRect();
    return (clientX - left) / width;
  }
  const position = ([start, end], share) => start + clamp(share, 0, 1) * (end - start);
  const dragged = ({ from, to }) =>
    [from, to].map((at) => position(origin, at)).sort((a, b) => a - b);

  function restart() {
    origin = chart.range();
    pointers.forEach((pointer) => (pointer.from = pointer.to));
  }

  function followFingers() {
    const [first, second] = pointers.values();
    if (!second) return chart.zoom(shifted(origin, first.from - first.to));
    const apart = (key) => Math.max(Math.abs(first[key] - second[key]), 0.05);
    const middle = (key) => (first[key] + second[key]) / 2;
    const range = zoomed(origin, apart("from") / apart("to"), position(origin, middle("from")));
    chart.zoom(shifted(range, middle("from") - middle("to")));
  }

  surface.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    surface.setPointerCapture(event.pointerId);
    hasMoved = pointers.size > 0;
    pointers.set(event.pointerId, { to: shareAt(event) });
    restart();
  });

  surface.addEventListener("pointermove", (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer) return chart.point(position(chart.range(), shareAt(event)));
    pointer.to = shareAt(event);
    hasMoved ||= Math.abs(pointer.to - pointer.from) * surface.clientWidth > DRAG_PIXELS;
    if (!hasMoved) return;
    chart.point(null);
    if (event.pointerType === "mouse") chart.select(dragged(pointer));
    else followFingers();
  });

  function release(event) {
    const pointer = pointers.get(event.pointerId);
    if (!pointers.delete(event.pointerId)) return;
    chart.select(null);
    if (event.type === "pointerup") {
      if (!hasMoved) chart.open(position(origin, pointer.to));
      else if (event.pointerType === "mouse") chart.zoom(dragged(pointer));
    }
    restart();
  }
  surface.addEventListener("pointerup", release);
  surface.addEventListener("pointercancel", release);
  // A finger leaves as it lifts, and what it tapped should stay readable.
  surface.addEventListener("pointerleave", (e) => e.pointerType === "mouse" && chart.point(null));

  function turnWheel(event) {
    const range = chart.range();
    if (event.ctrlKey || event.metaKey) {
      const doublings = clamp(event.deltaY / WHEEL_PIXELS_PER_DOUBLING, -1, 1);
      chart.zoom(zoomed(range, 2 ** doublings, position(range, shareAt(event))));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      chart.zoom(shifted(range, event.deltaX / surface.clientWidth));
    } else return;
    event.preventDefault();
  }
  surface.addEventListener("wheel", turnWheel, { passive: false });
}
