"""Drives a real kernel as a front end with live cards does."""

PATIENCE = 180
LOAD = "%load_ext ipy_autograd"
WAIT = "import ipy_autograd\nreport = ipy_autograd.last_report()"


def run_all(client, *cells):
    """Queue the cells as a front end does. Returns all outputs in order, and the last reply."""
    last = [client.execute(cell, allow_stdin=True, stop_on_error=False) for cell in cells][-1]
    return _outputs_until(client, last)


def run_as(client, cell, metadata):
    """Run a cell with the metadata that some front end sends. Returns the outputs."""
    content = {"code": cell, "silent": False, "store_history": True, "allow_stdin": True}
    request = client.session.msg("execute_request", content | {"stop_on_error": False})
    client.shell_channel.send(request | {"metadata": metadata})
    return _outputs_until(client, request["header"]["msg_id"])[0]


def _outputs_until(client, last):
    outputs = []
    while True:
        message = client.get_iopub_msg(timeout=PATIENCE)
        content = message["content"]
        if message["msg_type"] not in ("status", "execute_input"):
            outputs.append((message["msg_type"], content))
        is_last = message["parent_header"].get("msg_id") == last
        if is_last and content.get("execution_state") == "idle":
            break
    replies = iter(lambda: client.get_shell_msg(timeout=PATIENCE), None)
    return outputs, next(r["content"] for r in replies if r["parent_header"]["msg_id"] == last)


def printed(outputs):
    return "".join(content.get("text", "") for _, content in outputs)


def text(output):
    return output["data"]["text/plain"]


class Cards:
    """Every state of every card that a kernel has shown, in the order of the cards."""

    def __init__(self, client):
        self._client = client
        self._states = {}

    def __getitem__(self, number):
        """The card's text as it stands, on one line."""
        return self.states(number)[-1]

    def __len__(self):
        return len(self._states)

    def states(self, number):
        return list(self._states.values())[number]

    def run(self, *cells):
        """Returns the text of all outputs other than cards."""
        outputs, _ = run_all(self._client, *cells)
        for kind, content in outputs:
            self._take(kind, content)
        return printed(outputs)

    def until(self, condition):
        while not condition():
            message = self._client.get_iopub_msg(timeout=PATIENCE)
            self._take(message["msg_type"], message["content"])

    def _take(self, kind, content):
        if "display" in kind:
            states = self._states.setdefault(content["transient"]["display_id"], [])
            states.append(" ".join(text(content).split()))
