// The click handler of Copy and Apply. It travels in an onclick attribute with its comments and
// indentation removed, so comments take whole lines. User text reaches it only as JSON data.
(async (button) => {
  const fix = button.closest(".ipy-autograd-fix");
  const status = fix.querySelector(".ipy-autograd-status");
  const edits = JSON.parse(fix.dataset.edits);
  const notebook = button.closest(".jp-Notebook");

  const copy = async (edit) => {
    try {
      await navigator.clipboard.writeText(edit.source);
    } catch {
      // Pages served over plain HTTP have no clipboard API.
      const area = document.body.appendChild(document.createElement("textarea"));
      area.value = edit.source;
      area.select();
      const copied = document.execCommand("copy");
      area.remove();
      if (!copied) return "The browser refused to copy; select the code by hand.";
    }
    return `Copied the new ${edit.name}; paste it over the old.`;
  };

  // JupyterLab gives outputs no API, so follow the cell's link and take the active editor.
  // These properties are internals of CodeMirror and its Yjs binding, and may be missing.
  const editor = async (edit) => {
    if (!notebook) return null;
    [...fix.querySelectorAll("a")].find((link) => link.hash === edit.address)?.click();
    for (let tries = 0; tries < 40; tries++) {
      await new Promise((resume) => setTimeout(resume, 50));
      const content = notebook.querySelector(".jp-Cell.jp-mod-active .cm-content");
      const view = content?.cmView?.view || content?.cmTile?.root?.view;
      const text = view?.plugins?.map((plugin) => plugin.value?.conf?.ytext).find(Boolean);
      // Another cell may hold the same source, so only the id shows that this is the one.
      if (text?.parent?.get?.("id") === edit.id) return view;
    }
    return null;
  };

  const refusal = (view, edit) => {
    if (!view) return `${edit.name} cannot be edited from here.`;
    const unchanged = [edit.before, edit.source].includes(view.state.doc.toString());
    return unchanged ? null : `${edit.name} has changed since it ran.`;
  };

  // All cells or none: each is checked in the same tick as the edits are made.
  const apply = async () => {
    const views = [];
    for (const edit of edits) views.push(await editor(edit));
    for (const [index, edit] of edits.entries()) {
      const reason = refusal(views[index], edit);
      if (reason) {
        status.scrollIntoView({ block: "center" });
        return `Not applied: ${reason} ${await copy(edit)}`;
      }
    }
    for (const [index, view] of views.entries()) {
      view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: edits[index].source } });
    }
    return `Applied to ${edits.map((edit) => edit.name).join(", ")}. Nothing has been run.`;
  };

  const index = button.dataset.copy;
  status.textContent = await (index === undefined ? apply() : copy(edits[index]));
})(this);
