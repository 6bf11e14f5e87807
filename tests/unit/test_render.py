"""The text and the HTML card say the same things about one report."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from ipy_autograd.model.report import (
    Finding,
    Fix,
    GradientRow,
    GraphStep,
    Location,
    Patch,
    Report,
    SourceEdit,
    TensorFacts,
)
from ipy_autograd.render.facts import tensor_facts
from ipy_autograd.render.gradients import table_rows
from ipy_autograd.render.html import as_html
from ipy_autograd.render.norms import MOST_BARS, picture_of
from ipy_autograd.render.text import as_text

BEFORE = "score = D(fake)\nopt_d.step()\nloss_g = bce(score, real)  # fool D\nloss_g.backward()"
AFTER = BEFORE.replace("bce(score", "bce(D(fake)")
WEIGHT = TensorFacts("D[2].weight", True, True, None, None, (1, 16), "float32", 2, 1)
STEP = Location(4, None, 2, "overwritten here", "opt_d.step()")
FIX = Fix(
    "score the fakes again after the step",
    (SourceEdit(4, None, AFTER, BEFORE),),
    "verified",
    checks=("The edit ends the error.", "Same results as your code."),
    caveat="the generator now learns from the updated discriminator.",
    rerun=(2, 4),
    resets=("D",),
)
OTHER = Fix(
    "step last",
    (SourceEdit(4, None, BEFORE.replace("opt_d.step()\n", "") + "\nopt_d.step()", BEFORE),),
    reason="an earlier fix passed.",
)
FINDING = Finding(
    "saved-modified",
    "error",
    "`opt_d.step()` changed `D[2].weight`, which the backward pass still needs",
    "The step overwrote a weight that `D(fake)` had saved.",
    culprit=STEP,
    related=(
        Location(4, None, 1, "saved here", "score = D(fake)"),
        STEP,
        Location(4, None, 4, "needed here", "loss_g.backward()"),
    ),
    tensor=WEIGHT,
    fixes=(FIX, OTHER),
    options=("Run every backward before the step.",),
    false_cure="`retain_graph=True` does not bring the old values back.",
    graph=(
        GraphStep("D[2].weight", "leaf"),
        GraphStep("Addmm", "saved", "saved it"),
        GraphStep("opt_d.step()", "fault", "overwrote it"),
        GraphStep("2 more", "gap"),
        GraphStep("loss_g", "loss"),
    ),
)
REPORT = Report(
    (FINDING,), notes=("The failed cell had stepped `opt_d` once.",), cell_ids=((4, "a-4"),)
)
GRADCHECK = Report(
    summary="1 of 9 gradients is wrong",
    gradients=(
        *(GradientRow(f"fine{n}", "ok", n * 1e-9, (3,), 1.0, 0.5, 0.5) for n in range(7)),
        GradientRow("table", "skipped", shape=(9, 2), reason="too large to copy"),
        GradientRow("head.weight", "mismatch", 0.5, (2, 3), 1.25, 0.25, 0.5),
    ),
)

SNAPSHOT = """\
saved-modified: `opt_d.step()` changed `D[2].weight`, which the backward pass still needs
  In[4] line 1  saved here        score = D(fake)
> In[4] line 2  overwritten here  opt_d.step()
  In[4] line 4  needed here       loss_g.backward()

Fix (verified): score the fakes again after the step
  In[4]
     2   opt_d.step()
     3 - loss_g = bce(score, real)  # fool D
       + loss_g = bce(D(fake), real)  # fool D
     4   loss_g.backward()
  Caveat: the generator now learns from the updated discriminator.
  Then run: In[2], In[4]
  Warning: Running these cells discards the trained state of `D`.
  `%autograd apply` puts the fix in a new cell.
  Checked: The edit ends the error. Same results as your code.

Note: The failed cell had stepped `opt_d` once.

D[2].weight  float32[1, 16], requires_grad=True
  is_leaf  True  a starting point of the graph: its gradient collects in `.grad`
  _base    None  not a view of another tensor
  grad_fn  None  no history, so a backward pass goes no further back
  version  2     saved at 1, and written in place since

Why: The step overwrote a weight that `D(fake)` had saved.
Graph: [D[2].weight: leaf] -> [Addmm: saved it] -> [!! opt_d.step(): overwrote it] -> (2 more)
       -> [loss_g: loss]
Not a cure: `retain_graph=True` does not bring the old values back.

Other fix (unverified): step last
  In[4]
     1   score = D(fake)
     2 - opt_d.step()
     3   loss_g = bce(score, real)  # fool D
     4   loss_g.backward()
       + opt_d.step()
  Why unverified: an earlier fix passed.
  `%autograd apply 2` puts the fix in a new cell.

# ---- In[4], rewritten ----
score = D(fake)
opt_d.step()
loss_g = bce(D(fake), real)  # fool D
loss_g.backward()
# ----"""


class Page(HTMLParser):
    """The elements of a card, all its words, and the words that show before anything is opened."""

    def __init__(self, report):
        super().__init__()
        self.elements, self.open, self.text, self.visible = [], [], "", ""
        self.feed(as_html(report))
        assert not self.open

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if "style" not in self.open:
            self.text += data
            if self.open.count("details") == self.open.count("summary"):
                self.visible += data

    @property
    def fixes(self):
        return [json.loads(data) for data in self.values("data-fix")]

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.elements if attribute in attrs]


@pytest.fixture(params=["text", "html"])
def words(request):
    if request.param == "html":
        return lambda report: Page(report).text
    return lambda report: as_text(report, width=1000).replace("`", "")


def changed(**fields):
    return replace(REPORT, findings=(replace(FINDING, **fields),))


def with_edits(*edits):
    return changed(fixes=(replace(FIX, edits=edits),))


def test_text_card():
    assert as_text(REPORT) == SNAPSHOT


def test_both_forms_carry_everything(words):
    card = words(replace(REPORT, progress="trying fix 2 of 3"))
    expected = [FINDING.kind, "In[4] line 2", "saved here", "is_leaf", "_base", "grad_fn"]
    expected += ["saved at 1", "overwrote it", FIX.title, *FIX.checks, FIX.caveat, "In[2], In[4]"]
    expected += ["trained state of D", AFTER, OTHER.title, OTHER.reason, "%autograd apply"]
    expected += ["Not a cure", "stepped opt_d once", "trying fix 2 of 3"]
    assert [phrase for phrase in expected if phrase not in card] == []


def test_unknown_culprit_is_admitted_once_the_search_is_over(words):
    admission = "The line at fault is not known"
    assert admission in words(changed(culprit=None))
    assert admission not in words(REPORT)
    assert admission not in words(changed(culprit=None, severity="note"))
    assert admission not in words(replace(changed(culprit=None), progress="replaying"))


def test_options_show_only_until_the_cause_is_known(words):
    assert FINDING.options[0] not in words(REPORT)
    assert FINDING.options[0] not in words(changed(fixes=(OTHER,)))
    assert FINDING.options[0] in words(changed(fixes=(OTHER,), culprit=None))
    assert FINDING.options[0] in words(changed(fixes=()))


def test_the_fix_comes_before_the_tensor_and_the_rest_is_folded():
    page = Page(REPORT)
    order = ["still needs", "overwritten here", FIX.title, FIX.caveat, "trained state", "Apply"]
    order += ["had stepped", "is_leaf", "_base", "grad_fn"]
    assert sorted(order, key=page.visible.index) == order
    for phrase in ("The step overwrote", "overwrote it", "Not a cure"):
        assert phrase not in page.visible and page.text.index(phrase) > page.text.index("grad_fn")


def test_without_a_fix_the_explanation_is_not_folded():
    visible = Page(changed(fixes=())).visible
    assert "The step overwrote" in visible and FINDING.options[0] in visible


def test_an_unfinished_card_says_what_stays_true(words):
    card = words(replace(REPORT, progress="testing fixes"))
    assert "the check was testing fixes" in card and "%autograd last" in card
    assert "working" not in card


def test_only_the_first_finding_with_fixes_offers_the_apply_magic(words):
    findings = (replace(FINDING, fixes=()), *changed(fixes=(FIX,)).findings, FINDING)
    assert words(Report(findings)).count("%autograd apply") == 1


RIVALS = (
    replace(FIX, status="unverified", reason="It has a rival.", effects=("G trains.", "D too.")),
    replace(OTHER, reason="So has this.", effects=("D steps later.",)),
)


def test_rivals_are_shown_alike_each_with_its_effects():
    report = changed(fixes=RIVALS)
    order = ["does not choose", "Fix 1", "Effect: G trains.", "Effect: D too.", "It has a rival."]
    order += ["Fix 2", "Effect: D steps later.", "So has this."]
    for card in (as_text(report), Page(report).visible):
        assert sorted(order, key=card.index) == order
    assert "apply 1" in as_text(report) and "apply 2" in as_text(report)
    assert all(fix.edits[0].source in as_text(report) for fix in RIVALS)
    assert report.to_dict()["findings"][0]["fixes"][1]["effects"] == ["D steps later."]


def test_each_rival_has_an_apply_button_for_its_own_edit():
    page = Page(changed(fixes=RIVALS))
    assert page.values("data-action").count("apply") == 2
    sources = [fix["edits"][0]["source"] for fix in page.fixes]
    assert sources == [fix.edits[0].source for fix in RIVALS]


def test_a_line_with_two_parts_is_marked_once():
    card = as_text(changed(related=(replace(STEP, label="saved here"), STEP)))
    (marked,) = [line for line in card.split("\n") if line.startswith(">")]
    assert "overwritten here" in marked


def test_colour_adds_only_colour():
    coloured = as_text(REPORT, colour=True)
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == as_text(REPORT)


def test_narrow_text_wraps_prose_and_not_code():
    source = "\n\ttotal = " + " + ".join(["权重"] * 40)
    card = as_text(with_edits(SourceEdit(4, None, source, BEFORE)), width=40)
    assert source in card
    assert FINDING.explanation not in card


def test_user_text_is_never_markup():
    odd = "</pre><img src=x>\"'[bold]&amp;\x1b[31m\ud800"
    line = Location(None, odd, 1, odd, odd)
    edits = (SourceEdit(4, None, odd, odd * 2), SourceEdit(None, odd, odd, ""))
    fix = Fix(odd, edits, checks=(odd,), caveat=odd, reason=odd, resets=(odd,), rerun=(4,))
    fix = replace(fix, patch=Patch(changes=(odd,), check=odd, rerun=(4,)))
    tensor = TensorFacts(odd, False, True, odd, replace(WEIGHT, name=odd), None, odd)
    graph = (GraphStep(odd, "view", odd),)
    finding = Finding(odd, "error", f"`{odd}`", odd, line, (), tensor, (fix,), (odd,), odd, graph)
    rows = (GradientRow(odd, "skipped", reason=odd),)
    report = Report((finding,), rows, odd, (odd,), odd, ((4, "a"), (5, '"><img>')))
    page = Page(report)
    assert "img" not in dict(page.elements)
    assert len(page.values("onclick")) == 1
    assert set(page.values("onclick")) == set(Page(REPORT).values("onclick"))
    assert page.fixes[0]["edits"][0]["source"] == odd
    for card in (page.text, as_text(report)):
        assert "</pre><img src=x>\"'[bold]&amp;\\x1b[31m\\ud800" in card
        assert b"\x1b" not in card.encode()


def test_detail_starts_folded():
    second = replace(FINDING, title="a second fault", explanation="More on it.", fixes=())
    page = Page(replace(REPORT, findings=(FINDING, second)))
    assert page.elements[0][1]["class"] == "ipy-autograd"
    assert all(phrase in page.visible for phrase in (FIX.caveat, OTHER.title, second.title))
    assert not any(phrase in page.visible for phrase in (AFTER, OTHER.reason, "More on it."))


def test_a_long_diff_is_folded_and_complete():
    source = "\n".join(f"step_{n}()" for n in range(40))
    page = Page(with_edits(SourceEdit(None, "model.py", source, "")))
    assert "step_39" in page.text
    assert "step_39" not in page.visible


IN_FILE = SourceEdit(None, "model.py", AFTER, BEFORE)
IDS = ((2, "a-2"), (4, "a-4"))
PATCH = Patch(changes=("`Net.forward`",), check="The patch ran on copies.", rerun=(4,))


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (replace(REPORT, cell_ids=()), "only on cells that are run in JupyterLab"),
        (replace(REPORT, cell_ids=((5, "a-5"),)), "In[4] ran before the extension was loaded"),
        (with_edits(IN_FILE), "never a file"),
        (with_edits(*FIX.edits, IN_FILE), "never a file"),
    ],
)
def test_a_missing_apply_is_explained(report, reason):
    page = Page(report)
    assert set(page.values("data-action")) == {"copy"} and reason in page.visible


def test_only_a_notebook_id_becomes_a_link():
    assert set(Page(REPORT).values("href")) == {"#cell-id=a-4"}
    uri = "vscode-notebook-cell:/home/me/secret.ipynb#W1sZmlsZQ%3D%3D"
    assert "secret" not in as_html(replace(REPORT, cell_ids=((4, uri),)))


def with_patch(patch=PATCH, **fields):
    return replace(changed(fixes=(replace(FIX, patch=patch, **fields),)), cell_ids=IDS)


def one_click(report):
    return [route["label"] for route in Page(report).fixes[0]["routes"]]


def test_the_patch_leads_where_running_again_would_discard_training(words):
    card = words(with_patch())
    order = ["%autograd patch In[4] 1", "only In[4]", "Net.forward", "discards", PATCH.check]
    assert sorted(order, key=card.index) == order
    assert "Then run" not in card and "%autograd apply" not in card
    assert one_click(with_patch()) == [
        "Patch and run In[4]",
        "Discard the training and run In[2], In[4]",
    ]


def test_with_no_training_to_lose_the_patch_is_a_hint(words):
    card = words(with_patch(resets=()))
    assert card.index("Then run: In[2], In[4]") < card.index("%autograd patch")
    assert "discard" not in card
    assert one_click(with_patch(resets=())) == ["Run In[2], In[4]"]


def test_a_refusal_stands_beside_the_warning(words):
    report = with_patch(Patch(refusal="The fix adds a parameter."))
    assert "discards" in words(report) and "The fix adds a parameter." in words(report)
    assert "%autograd patch" not in words(report)
    assert one_click(report) == ["Discard the training and run In[2], In[4]"]


def test_no_click_discards_training_before_the_check_ends():
    assert one_click(replace(with_patch(None), progress="testing fixes")) == []
    harmless = replace(with_patch(None, resets=()), progress="testing fixes")
    assert one_click(harmless) == ["Run In[2], In[4]"]


def test_a_cell_without_an_id_takes_away_only_the_click_that_needs_it():
    assert one_click(replace(with_patch(), cell_ids=IDS[1:])) == ["Patch and run In[4]"]
    (fix,) = Page(replace(with_patch(resets=()), cell_ids=IDS[1:])).fixes
    assert not fix["routes"] and "In[2] ran before" in fix["said"][-1]["text"]


@pytest.mark.parametrize("resets", [(), ("D",)])
def test_a_file_that_can_be_patched_needs_no_restart(words, resets):
    report = with_patch(edits=(IN_FILE,), resets=resets)
    assert "in the file yourself" in words(report) and "restart" not in words(report)
    assert one_click(report) == ["Patch and run In[4]"]
    assert "restart" in words(with_patch(None, edits=(IN_FILE,)))


def test_a_fix_without_edits_has_only_its_run_step(words):
    report = with_patch(edits=())
    assert Page(report).values("data-action") == ["run", "run"]
    assert "Run %autograd patch In[4] 1" in words(report)
    assert not any(word in words(report) for word in ("rewritten", "apply", "Apply", "Copy"))


def test_apply_compares_with_the_source_as_an_editor_holds_it():
    page = Page(with_edits(SourceEdit(4, None, AFTER, BEFORE.replace("\n", "\r\n"))))
    (edit,) = page.fixes[0]["edits"]
    assert (edit["id"], edit["before"], edit["source"]) == ("a-4", BEFORE, AFTER)


def test_styles_are_those_that_an_untrusted_notebook_keeps():
    page = Page(replace(REPORT, gradients=GRADCHECK.gradients))
    assert not re.search(r"var\(|color-mix|light-dark|flex|grid", " ".join(page.values("style")))
    assert not {"script", "svg"} & set(dict(page.elements))


def test_gradient_table_puts_failures_first_and_folds_the_healthy():
    for card in (as_text(GRADCHECK), Page(GRADCHECK).visible):
        table = card[card.index("rel. error") :]
        order = ["head.weight", "table", "too large to copy", "7 tensors", "max 6.0e-09"]
        assert sorted(order, key=table.index) == order
        assert "fine3" not in table


def blocks(count, row=lambda name, n: GradientRow(name, "ok", 1e-9, (3,), 1.0)):
    parts = ("attn.weight", "attn.bias", "mlp.weight", "mlp.bias")
    return tuple(row(f"net.h[{n}].{part}", n) for n in range(count) for part in parts)


def table_of(rows):
    return [(*row.cells[:2], row.status) for row in table_rows(Report(gradients=rows))]


def test_the_finding_comes_before_the_picture_and_the_table(words):
    card = words(replace(REPORT, summary="1 fault found.", gradients=blocks(31)))
    order = ["1 fault found.", FINDING.kind, "had stepped", "Gradient norm", "124 tensors"]
    assert sorted(order, key=card.index) == order


@pytest.mark.parametrize("status", ["ok", "skipped", "missing", "zero", "mismatch", "nonfinite"])
def test_rows_that_agree_fold_into_their_module(status):
    rows = blocks(31, lambda name, n: GradientRow(name, status))
    assert table_of(rows) == [("net.h", "124 tensors", status)]
    text = Page(Report(gradients=rows)).text
    assert all(row.name in text for row in rows)


@pytest.mark.parametrize(
    ("is_missing", "expected"),
    [
        (lambda name, n: n < 2, [("net.h[0]", "4 tensors"), ("net.h[1]", "4 tensors")]),
        (lambda name, n: "attn" in name, [("net.h[*].attn", "24 tensors")]),
        (lambda name, n: n < 6, [("part of net.h", "24 tensors")]),
    ],
)
def test_a_folded_row_claims_no_tensor_that_differs(is_missing, expected):
    rows = blocks(12, lambda name, n: GradientRow(name, "missing" if is_missing(name, n) else "ok"))
    assert [line[:2] for line in table_of(rows) if line[2] == "missing"] == expected


def test_a_remark_does_not_split_a_module_that_passed():
    rows = blocks(3, lambda name, n: GradientRow(name, "ok", reason="rounding" if n else None))
    (line,) = table_rows(Report(gradients=rows))
    assert line.cells[0] == "net.h" and line.reason == "8 of these 12: rounding"


def test_rows_without_a_common_module_fold_too():
    rows = tuple(GradientRow(f"w{n}", "skipped", reason=f"reason {n}") for n in range(124))
    assert len(as_text(Report(gradients=rows)).splitlines()) < 12


def test_a_row_that_waits_for_its_comparison_is_not_called_skipped(words):
    card = words(Report(gradients=(GradientRow("w", "skipped", norm=2.5),), progress="working"))
    assert "pending" in card and "2.5" in card and "skipped" not in card


def test_bars_are_on_a_log_scale():
    rows = [GradientRow(f"w{n}", "ok", norm=10.0**n) for n in (-2, 0, 1)]
    assert [bar.length for bar in picture_of(rows).bars] == pytest.approx([0.25, 0.75, 1])
    assert picture_of(rows[:2]) is None


def test_marks_are_words(words):
    statuses = ["missing", "zero", "zero", "ok", "nonfinite"]
    names = ["a.weight", "b.weight", "c.weight", "c.bias", "d.weight"]
    rows = tuple(
        GradientRow(name, status, norm={"ok": 1.0, "zero": 0.0}.get(status))
        for name, status in zip(names, statuses)
    )
    assert [bar.words for bar in picture_of(rows).bars] == ["cut", "dead", "", "not finite"]
    assert all(word in words(Report(gradients=rows)) for word in ("cut", "dead", "not finite"))


@pytest.mark.parametrize("count", [12, 13, 25, 150, 1000])
def test_the_picture_of_a_deep_model_is_bounded_and_keeps_its_marks(count):
    def row(name, n):
        return GradientRow(name, "missing") if n == 0 else GradientRow(name, "ok", norm=1.0)

    bars = picture_of(blocks(count, row)).bars
    assert 8 <= len(bars) <= MOST_BARS and len({bar.label for bar in bars}) == len(bars)
    assert bars[0].words.startswith("cut") and not bars[-1].words


def test_a_name_in_the_picture_or_the_table_stays_text():
    rows = tuple(GradientRow(f"d['<b>`'].e['<img {n}>']", "ok", norm=1.0) for n in range(9))
    page = Page(Report(gradients=rows))
    assert not {"b", "img"} & set(dict(page.elements)) and "<img 3>" in page.visible


@pytest.mark.parametrize(
    ("fields", "attribute", "phrase"),
    [
        ({}, "is_leaf", "collects in `.grad`"),
        ({"requires_grad": False, "dtype": "torch.int64"}, "is_leaf", "int64 values cannot"),
        ({"base": WEIGHT}, "is_leaf", "gradients off"),
        ({"base": WEIGHT}, "_base", "a leaf that requires grad"),
        ({"is_leaf": False, "grad_fn": "UnbindBackward0"}, "grad_fn", "several views"),
        ({"is_leaf": False}, "grad_fn", "would not give"),
        ({"saved_version": 2}, "version", "no write"),
        ({"shape": (4, 3), "stride": (0, 1)}, "stride", "4 entries along dimension 0"),
        ({"shape": (9, 1, 4), "stride": (4, 36, 1)}, "stride", "dimension 1, of size 1"),
        ({"shape": (4, 3), "stride": (1, 4)}, "stride", "step in memory"),
    ],
)
def test_meaning_follows_the_tensor(fields, attribute, phrase):
    meanings = {fact.attribute: fact.meaning for fact in tensor_facts(replace(WEIGHT, **fields))}
    assert phrase in meanings[attribute]


def test_empty_report_says_nothing(words):
    assert words(Report()) == ""
