// Light, dark and print. The theme is the reader's own, so it is not kept in the address.

const THEME_KEY = "streameval-theme";

const isPrinting = () => document.documentElement.classList.contains("printing");

/** Storage can be forbidden, as in a sandboxed frame. */
function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

function followTheme() {
  const root = document.documentElement;
  const systemDark = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (systemDark.matches ? "dark" : "light");
  let chosen = withStorage((storage) => storage.getItem(THEME_KEY));

  function apply(printing) {
    // Charts are drawn for a width, so the page takes the paper's width before it is printed.
    root.classList.toggle("printing", printing);
    root.dataset.theme = printing ? "light" : (chosen ?? systemTheme());
    redraw();
  }

  find("#theme").addEventListener("click", () => {
    const next = root.dataset.theme === "dark" ? "light" : "dark";
    chosen = next === systemTheme() ? null : next;
    withStorage((storage) =>
      chosen ? storage.setItem(THEME_KEY, chosen) : storage.removeItem(THEME_KEY),
    );
    apply(false);
  });
  systemDark.addEventListener("change", () => apply(isPrinting()));
  addEventListener("beforeprint", () => apply(true));
  addEventListener("afterprint", () => apply(false));
  apply(false);
}
