// Each file in panels/ draws one part of index.html, and has its own scope.

const panels = [];
let shownView = null;

/** `draw(view)` is called with every new view, and when the size or the theme changes. */
const addPanel = (draw) => panels.push(draw);

/** For a panel inside #detail, which is shown only when the view has outcomes. */
const addDetailPanel = (draw) => addPanel((view) => hasFigures(view) && draw(view));

const hasFigures = ({ result }) => Boolean(result && !result.empty);

function showView(view) {
  shownView = view;
  const named = view.model?.timezone ?? "UTC";
  setZone(isReport() || named !== "UTC" ? named : undefined);
  // Charts measure themselves, so these come first.
  find("#models").hidden = view.overview.models.length < 2;
  find("#detail").hidden = !hasFigures(view);
  for (const draw of panels) {
    try {
      draw(view);
    } catch (error) {
      reportError(error); // One panel's fault must not hide the others.
    }
  }
}

const redraw = () => shownView && showView(shownView);
