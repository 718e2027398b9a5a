// Keep the keyboard's place when the task panel opens or closes, and when a redraw removes a button.

const [page, panel] = ["page", "task"].map((id) => document.getElementById(id));
let opener;

const focus = (element) => element.focus({ preventScroll: true });

/** Move the focus into the panel when it shows another task, and back when it closes. */
export function followPanel(task, before) {
  if (task === before) return;
  if (task && page.contains(document.activeElement)) opener = document.activeElement;
  focus(task ? panel : opener?.isConnected ? opener : page);
}

export function keepingFocus(redraw) {
  const active = document.activeElement;
  const region = [panel, page].find((each) => each.contains(active));
  redraw();
  const isLost = !active.isConnected || active.disabled || region?.hidden;
  if (region && isLost) focus(region.hidden ? page : region);
}
