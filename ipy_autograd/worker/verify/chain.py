"""A fix as a chain of edits, each for the fault that the one before it uncovered."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ipy_autograd.rules.candidate import Candidate
from ipy_autograd.rules.fault import Fault
from ipy_autograd.source.merge import merged
from ipy_autograd.source.program import Program
from ipy_autograd.source.text import Edit, Source
from ipy_autograd.worker.replay.conditions import Conditions
from ipy_autograd.worker.replay.trial import Outcome
from ipy_autograd.worker.verify.behaviour import Behaviour, behaviour_of
from ipy_autograd.worker.verify.witnesses import Witness, witness_for


@dataclass(frozen=True)
class Faulty:
    """A fault, and the run that showed it."""

    fault: Fault
    outcome: Outcome

    @cached_property
    def behaviour(self) -> Behaviour:
        return behaviour_of(self.outcome)

    @property
    def kind(self) -> str:
        """The kind of the error, which a rule may have traced to a fault of another."""
        return self.outcome.scene.kind or self.fault.kind


@dataclass(frozen=True, kw_only=True)
class Link:
    faulty: Faulty
    candidate: Candidate
    before: Program
    after: Program

    @property
    def witness(self) -> Witness | None:
        return witness_for(self.candidate.goal, self.faulty.kind)

    @property
    def has_exact_witness(self) -> bool:
        return self.witness is not None and self.witness.is_exact


Chain = tuple[Link, ...]


def conditions_for(chain: Chain) -> Conditions:
    """What lets the unedited code past all of the chain's faults. No edit has a say in it."""
    faults = [link.faulty.fault for link in chain]
    places = (site for f in faults if f.kind == "grad-none" for site, _ in f.places if site)
    return Conditions(
        lifted=frozenset(link.faulty.kind for link in chain),
        untracked=frozenset(text for fault in faults for text in fault.untracked),
        reading_gradients=frozenset(site.statement.text for site in places),
    )


def less_one_edit(chain: Chain, may_go: Callable[[Edit], bool]) -> Iterator[Chain]:
    """The chain without each edit of its last link in turn."""
    last = chain[-1]
    edits = list(dict.fromkeys(last.candidate.edits))
    for edit in filter(may_go, edits) if len(edits) > 1 else ():
        rest = [other for other in edits if other != edit]
        try:
            after = last.before.edited(rest)
        except ValueError:  # it is no Python without this one
            continue
        link = replace(last, candidate=replace(last.candidate, edits=rest), after=after)
        yield (*chain[:-1], link)


def shorter_chains(chain: Chain) -> Iterator[Chain]:
    """The chain without one link, or without the rewrite of a statement that ran and is innocent.

    Other edits tidy up, or keep a branch that did not run in step with the rest.
    """
    yield from filter(None, (_without(chain, index) for index in range(len(chain) - 1)))
    if len(chain[-1].candidate.edits) > 1:
        faulty = chain[-1].faulty
        culprit = faulty.fault.culprit
        statements = {site.statement for site in faulty.outcome.scene.trace.infos}
        ran = (
            statement for statement in statements if not (culprit and statement.contains(culprit))
        )
        spans = {(site.source.key, *site.span) for site in ran}
        yield from less_one_edit(chain, lambda edit: (edit.key, edit.start, edit.end) in spans)


def _without(chain: Chain, index: int) -> Chain | None:
    """The chain with one link's edits undone, unless a later link has built on those lines."""
    dropped, shorter = chain[index], list(chain[:index])
    before = dropped.before
    for link in chain[index + 1 :]:
        if (after := _undone(dropped, link.after)) is None:
            return None
        shorter.append(replace(link, before=before, after=after))
        before = after
    return tuple(shorter)


def _undone(link: Link, program: Program) -> Program | None:
    sources = dict(program.sources)
    for key, edited in link.after.sources.items():
        original = link.before.sources.get(key, edited)
        if edited is original:
            continue
        if (text := merged(edited.typed, original.typed, sources[key].typed)) is None:
            return None
        sources[key] = original if text == original.typed else Source(key, text)
    is_python = all(source.parse() for source in sources.values() if source.tree.body)
    return replace(program, sources=sources) if is_python else None
