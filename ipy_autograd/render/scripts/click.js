// Hands a click anywhere on the card to the button's action.

const pressed = async (button) => {
  const holder = button.closest(".ipy-autograd-fix");
  const fix = JSON.parse(holder.dataset.fix);
  const { action, index } = button.dataset;
  const panel = button.closest(".jp-NotebookPanel");
  const latest = (edit) => (panel && edit.id ? latestText(panel, edit) : null);
  holder.querySelector(".ipy-autograd-status").textContent = await (action === "copy"
    ? copy(index ? [fix.edits[index]] : fix.edits, latest)
    : actInNotebook(panel, fix, action, index));
};

const button = event.target.closest("button[data-action]");
// A double click must not run the cells twice.
if (button && event.detail < 2) pressed(button);
