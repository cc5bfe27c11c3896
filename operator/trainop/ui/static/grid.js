// The grid of ranks is one stop for Tab, and the arrow keys move within it.

export function moveInGrid(event) {
  const grid = event.target.closest(".grid");
  if (!grid || event.altKey || event.metaKey) return;
  const cells = [...grid.querySelectorAll("a")];
  const at = cells.indexOf(event.target);
  const columns = cells.filter((cell) => cell.offsetTop === cells[0].offsetTop).length;
  const target = {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - columns,
    ArrowDown: at + columns,
    Home: 0,
    End: cells.length - 1,
  }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  cells[target]?.focus();
}
