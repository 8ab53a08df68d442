"""The life of an instance.

    absent ─> orphan ─> queued ─> assigned ─┐
       └─────────┴────> open ───────────────┴─> decided (or bare) ─> absent

orphan    Predictions or feedback came before the instance. They wait for `orphan_wait`.
queued    Its shard has `max_in_flight` instances assigned. No deadline runs.
assigned  Classifiers have been asked; a cascade may ask more. The deadline runs from when
          they could read the assignment.
open      Where nobody needs an assignment: waiting for predictions since its first event.
decided   It has its consensus, and waits for feedback until the window ends.
bare      Decided, but outside the `feedback_sample`: only the id is remembered.

Invariants: from closing until its window ends, an id gets no second revision 0. Every event
is counted under one outcome; those that an orphan holds, once its fate is known. The statistics
hold a row's feedback exactly while it is `TAUGHT`, so such a row is retracted before it changes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Final

import numpy as np

from consensor_models.arrays import NONE, Bools, Ints
from consensor_models.learners.base import Choice
from consensor_streams.engine.batch import Batch
from consensor_streams.engine.events import (
    LABEL,
    LATE,
    NO_FEEDBACK,
    OUTCOMES,
    ROLES,
    SILENT,
    Events,
    FeedbackEvents,
    InstanceEvents,
    Outcome,
    PredictionEvents,
    Role,
)
from consensor_streams.engine.fusion import Verdict
from consensor_streams.engine.learning import Learning
from consensor_streams.engine.outputs import Asked, Closed, Outputs, Taught
from consensor_streams.engine.plan import Plan
from consensor_streams.engine.records import (
    ABSENT,
    ASSIGNED,
    BARE,
    DECIDED,
    OPEN,
    ORPHAN,
    QUEUED,
    RETRACTED,
    TAUGHT,
    UNTAUGHT,
    Rows,
)
from consensor_streams.engine.scoreboard import Accounts
from consensor_streams.engine.shard import Shard
from consensor_streams.engine.table import Table
from consensor_streams.engine.vocabulary import Vocabulary

DUE_PER_STEP: Final = 8_192
"""Bounds the work that time alone gives one step, for each state."""

_ANY_TIME: Final = 2**62


@dataclass
class Step:
    """One pass over the instances that events and time touch. `at` is positions in the table."""

    plan: Plan
    shards: Mapping[int, Shard]
    table: Table
    learning: Learning
    now_ms: int
    cutoffs_ms: Mapping[int, Ints]
    """By state, then shard: whoever entered that state by this time has waited long enough."""

    def __post_init__(self) -> None:
        self.outputs = Outputs(Accounts.empty(self.plan.ensemble))
        self._share = max(DUE_PER_STEP // len(self.shards), 1)
        self._closing: list[Ints] = []
        self._revisable: Ints = np.zeros(0, np.intp)

    def run(self, events: Events) -> Outputs:
        for role, count in events.invalid.items():
            self._count(role, "invalid", count)
        if events.instances:
            self._receive_instances(events.instances)
        if events.predictions:
            self._receive_predictions(events.predictions)
        if events.feedback:
            self._receive_feedback(events.feedback)
        for state in (ORPHAN, OPEN, ASSIGNED):
            self.table.find([id_ for _, ids in self._take_due(state) for id_ in ids])
        self._advance()
        while self._admit():
            self._advance()
        expired = self._expire()
        if len(self.rows):
            self._close()
            self._revise()
            self._teach(expired)
            self._drop_orphans()
            self.rows["state"][expired] = ABSENT
            self._wait()
        return self.outputs

    @property
    def rows(self) -> Rows:
        return self.table.rows

    # Events arrive.

    def _receive_instances(self, events: InstanceEvents) -> None:
        everyone = self.table.find(events.ids)
        rows, state = self.rows, self.rows["state"][everyone]
        first = _firsts(everyone) & ~rows["has_instance"][everyone] & (state != BARE)
        rows["has_instance"][everyone] = True
        self._count("instances", "duplicate", ~first)
        self._count("instances", "late", first & (state == DECIDED))
        self._count("instances", "applied", applied := first & (state != DECIDED))

        places, at = np.flatnonzero(applied).tolist(), everyone[applied].tolist()
        for name, values in (
            ("data", self.plan.assigns and events.data),
            ("context", events.context),
        ):
            for place, position in zip(places, at, strict=True) if values else ():
                if values and values[place]:
                    setattr(self.table.details_of(position), name, values[place])
        self._begin(everyone[applied & (state <= ORPHAN)])

    def _begin(self, at: Ints) -> None:
        """Bring absent or orphan instances to life."""
        rows = self.rows
        self._count_held(at[rows["state"][at] == ORPHAN], "applied")
        if self.plan.assigns:
            self._enter(at, QUEUED)
            for number, own in self.table.by_shard(at):
                self.shards[number].push(QUEUED, self.now_ms, self.table.ids_at(own))
        else:
            self._enter(at, OPEN)
            self._number(at)
            expected = np.where(self.plan.ensemble.sparse, NONE, 0)
            rows["step"][at] = expected
            rows["variant"][at] = np.maximum(rows["variant"][at], expected)

    def _receive_predictions(self, events: PredictionEvents) -> None:
        at, who = self.table.find(events.ids), events.classifier.astype(np.intp)
        rows, ensemble = self.rows, self.plan.ensemble
        if self.plan.assigns:
            self._enter(at[rows["state"][at] == ABSENT], ORPHAN)
        else:
            self._begin(at[_firsts(at) & (rows["state"][at] <= ORPHAN)])

        state = rows["state"][at]
        first = _firsts(at * len(ensemble.names) + who) & (rows["answer"][at, who] == SILENT)
        after = first & (state >= DECIDED)
        late = after & ((state == BARE) | (not self.plan.revise))
        self._count("predictions", "duplicate", ~first)
        self._count("predictions", "late", late)
        self._count("predictions", "applied", first & ~late & (state != ORPHAN))

        variant = np.where(events.variant >= 0, events.variant, rows["variant"][at, who])
        cost = events.cost
        if (extra := ~first | after).any():
            price = ensemble.prices[who, np.maximum(variant, 0)]
            cost = np.where(extra & np.isnan(cost), price, cost)
            np.add.at(self.outputs.accounts.extra_spend, who[extra], cost[extra])
            self._revisable = np.unique(at[after & ~late])
            self._retract(at[after & (~late | (cost > 0))])
            rows["answer"][at[late], who[late]] = LATE
            rows["cost"][at[late], who[late]] = cost[late]

        taken = first & ~late
        cells = at[taken], who[taken]
        rows["variant"][cells], rows["cost"][cells] = variant[taken], cost[taken]
        for name in ("answer", "label", "confidence"):
            rows[name][cells] = getattr(events, name)[taken]
        for name in ("probabilities", "clusters"):
            if given := getattr(events, name):
                columns = zip(
                    np.flatnonzero(taken).tolist(), *map(np.ndarray.tolist, cells), strict=True
                )
                for place, position, m in columns:
                    if place in given:
                        getattr(self.table.details_of(position), name)[ensemble.names[m]] = given[
                            place
                        ]

    def _receive_feedback(self, events: FeedbackEvents) -> None:
        everyone = self.table.find(events.ids)
        rows = self.rows
        self._enter(everyone[rows["state"][everyone] == ABSENT], ORPHAN)
        weight = events.weight.astype(np.float32)
        given = {
            "kind": events.kind,
            "value": events.value,
            "truth": events.truth,
            "weight": weight,
        }
        for places in _in_turns(everyone):
            at, time = everyone[places], events.time[places]
            state, same = rows["state"][at], np.ones(len(at), bool)
            for name, values in given.items():
                same &= (rows[name][at] == values[places]).reshape(len(at), -1).all(axis=1)
            outdated = ~same & (time < rows["time"][at])
            stands = ~same & ~outdated & (state != BARE)
            self._count("feedback", "duplicate", same)
            self._count("feedback", "late", outdated)
            self._count("feedback", "unknown", state == BARE)
            self._count("feedback", "applied", stands & (state != ORPHAN))
            rows["uncounted"][at] += stands & (state == ORPHAN)

            rows["time"][at] = np.where(stands, time, np.fmax(time, rows["time"][at]))
            at, places = at[stands], places[stands]
            self._retract(at)
            for name, values in given.items():
                rows[name][at] = values[places]
            rows["judged"][at] = rows["decided"][at]

    # Classifiers are asked.

    def _admit(self) -> bool:
        """Assign queued instances, first come first served, while their shard has room."""
        if not (waiting := [s for s in self.shards.values() if s.is_due(QUEUED, _ANY_TIME)]):
            return False
        growth, ids = self.table.growth(ASSIGNED), []
        spent = sum(len(asked.ids) for asked in self.outputs.asked) >= 2 * DUE_PER_STEP
        for shard in waiting:
            in_flight = shard.ledger.population[ASSIGNED] + int(growth[shard.number])
            room = min(self.plan.max_in_flight - in_flight, self._share)
            if spent:
                self.outputs.unfinished |= room > 0
            else:
                ids += shard.take(QUEUED, _ANY_TIME, room)
        if not ids:
            return False
        at = self.table.find(ids)
        if not self.plan.assigns:  # It did when they were queued.
            self._begin(at)
            return True
        self._enter(at, ASSIGNED)
        self._number(at)
        self._ask(at, self.learning.choose(self._batch(at)))
        return True

    def _ask(self, at: Ints, choice: Choice) -> Bools:
        """Take the next step. Returns which instances had someone left to ask."""
        rows, classifiers = self.rows, self.plan.ensemble.classifiers
        step, variant = rows["step"][at], rows["variant"][at]
        own_choice = np.array([classifier.chooses_self for classifier in classifiers])
        wanted = np.where(step < 0, np.where(own_choice, 0, choice.variant), NONE)
        asked = wanted >= 0
        rows["propensity"][at] = np.where(step < 0, choice.propensity, rows["propensity"][at])
        rows["step"][at] = np.where(asked, step.max(axis=1, keepdims=True) + 1, step)
        rows["variant"][at] = np.where(asked & (variant < 0), wanted, variant)
        if choice.note is not None:
            rows["note"][at] = choice.note

        going = np.asarray(asked.any(axis=1))
        if len(at := at[going]):
            details = [self.table.details.get(position) for position in at.tolist()]
            data = [each.data if each else b"" for each in details]
            deadline_ms = rows["since_ms"][at] + self.plan.deadline_ms
            ids = self.table.ids_at(at)
            self.outputs.asked.append(Asked(ids, self._batch(at), wanted[going], data, deadline_ms))
            if not self.learning.stepwise:
                self._drop_data(at)
        return going

    def _advance(self) -> None:
        """Ask again, or stop waiting, where all have answered or the deadline has passed."""
        rows, sparse = self.rows, self.plan.ensemble.sparse
        at = np.flatnonzero((rows["state"] == OPEN) | (rows["state"] == ASSIGNED))
        while len(at):
            overdue = self._is_due(at, OPEN) | self._is_due(at, ASSIGNED)
            expected = (rows["step"][at] >= 0) & ~sparse
            waiting = expected & (rows["answer"][at] == SILENT)
            done = overdue | (expected.any(axis=1) & ~waiting.any(axis=1))
            going = np.zeros(len(at), bool)
            if self.learning.stepwise and (ready := done & ~overdue).any():
                self._credit_volunteers(at[ready])
                going[ready] = self._ask(at[ready], self.learning.follow_up(self._batch(at[ready])))
            rows["state"][at[done & ~going]] = DECIDED
            self._closing.append(at[done & ~going])
            at = at[going]

    def _credit_volunteers(self, at: Ints) -> None:
        """Give a step and a variant to classifiers that answered without being asked."""
        rows = self.rows
        step, answer = rows["step"][at], rows["answer"][at]
        if (unasked := (step < 0) & (answer != SILENT) & (answer != LATE)).any():
            rows["step"][at] = np.where(unasked, step.max(axis=1, keepdims=True, initial=0), step)
            rows["variant"][at] = np.maximum(rows["variant"][at], np.where(unasked, 0, -128))

    # The consensus is given.

    def _close(self) -> None:
        if not self._closing or not len(at := np.concatenate(self._closing)):
            return
        self._credit_volunteers(at)
        self._drop_data(at)
        batch = self._batch(at)
        verdict = self.learning.close(batch)
        self.outputs.closed = self._announce(at, batch, verdict)
        rows = self.rows
        np.put(rows, at, batch.rows)
        rows["cost"][at], rows["judged"][at] = batch.cost, verdict.decided
        rows["since_ms"][at] = self.now_ms

    def _revise(self) -> None:
        if not len(at := self._revisable):
            return
        self._credit_volunteers(at)
        before, batch = self.rows["decided"][at], self._batch(at)
        after = self.learning.decide(batch).decided
        changed = (after != before).any(axis=1)
        if (rule := self.plan.ensemble.rule) is not None:
            codes = [rule.codes(np.maximum(decided, 0)) for decided in (before, after)]
            changed &= (codes[0] != codes[1]) | (before[:, 0] < 0)
        self.rows["decided"][at] = after
        if len(at := at[changed]):
            self.rows["revision"][at] += 1
            batch = self._batch(at)
            self.outputs.revised = self._announce(at, batch, self.learning.decide(batch))

    def _announce(self, at: Ints, batch: Batch, verdict: Verdict) -> Closed:
        choices = any(len(each.choices) > 1 for each in self.plan.ensemble.classifiers)
        waited_ms = self.now_ms - self.rows["since_ms"][at]
        ids, stepwise = self.table.ids_at(at), self.learning.stepwise
        return Closed(ids, batch, verdict, waited_ms, self.now_ms, choices, stepwise)

    # Feedback teaches.

    def _teach(self, expired: Ints) -> None:
        rows, plan = self.rows, self.plan
        ripe = (rows["state"] == DECIDED) & (rows["taught"] != TAUGHT)
        if plan.assume_label is not None:
            # Reports come sooner than silence does; learning from them at once would skew.
            ripe &= np.isin(np.arange(len(rows)), expired) | (rows["taught"] == RETRACTED)
            silent = np.flatnonzero(ripe & (rows["kind"] == NO_FEEDBACK))
            unknown = [NONE] * len(plan.ensemble.concepts)
            assumed = Vocabulary(plan.ensemble).true_label(plan.assume_label, unknown)
            rows["value"][silent], rows["truth"][silent] = assumed
            rows["kind"][silent], rows["weight"][silent] = LABEL, 1
        at = np.flatnonzero(ripe & (rows["weight"] > 0) & (rows["decided"] != NONE).all(axis=1))
        if len(at):
            batch, first = self._batch(at), rows["taught"][at] == UNTAUGHT
            judgement = self.learning.teach(batch)
            rows["taught"][at], rows["taught_at"][at] = TAUGHT, batch.rows["taught_at"]
            delay_ms = self.now_ms - rows["since_ms"][at]
            self.outputs.taught = Taught(self.table.ids_at(at), judgement, first, delay_ms)

    def _retract(self, at: Ints) -> None:
        if len(at := np.unique(at[self.rows["taught"][at] == TAUGHT])):
            self.learning.retract(self._batch(at))
            self.rows["taught"][at] = RETRACTED

    # Time passes.

    def _expire(self) -> Ints:
        """Forget instances whose window has ended. Returns those that are in the table."""
        loaded = []
        for shard, ids in self._take_due(DECIDED):
            # Most are deleted unread; that needs their state, for the shard's head count.
            blind = self.plan.assume_label is None and not shard.ledger.population[BARE]
            for id_ in ids:
                if blind and id_ not in self.table:
                    shard.changes[id_] = None
                    shard.ledger.population[DECIDED] -= 1
                else:
                    loaded.append(id_)
        return self.table.find(loaded)

    def _drop_orphans(self) -> None:
        at = np.flatnonzero(self.rows["state"] == ORPHAN)
        if len(at := at[self._is_due(at, ORPHAN)]):
            self._count_held(at, "unknown")
            self._credit_volunteers(at)
            self.outputs.accounts.extra_spend[:] += self._batch(at).cost.sum(axis=0)
            self.rows["state"][at] = ABSENT

    def _wait(self) -> None:
        """Put whoever now waits for a time in line for it."""
        for state in (ORPHAN, OPEN, ASSIGNED, DECIDED):
            if len(at := self.table.entered(state)):
                for number, own in self.table.by_shard(at):
                    self.shards[number].push(state, self.now_ms, self.table.ids_at(own))
        if self.plan.feedback_sample < 1:
            at = self.table.entered(DECIDED)
            lot = (self.rows["key"][at] >> np.uint64(16)) % np.uint64(2**24) / 2**24
            self.rows["state"][at[lot >= self.plan.feedback_sample]] = BARE

    def _take_due(self, state: int) -> Iterator[tuple[Shard, list[str]]]:
        cutoffs_ms = self.cutoffs_ms[state].tolist()
        for number, shard in self.shards.items():
            if shard.is_due(state, cutoffs_ms[number]):
                yield shard, shard.take(state, cutoffs_ms[number], self._share)
                self.outputs.unfinished |= shard.is_due(state, cutoffs_ms[number])

    def _is_due(self, at: Ints, state: int) -> Bools:
        rows = self.rows
        in_time = rows["since_ms"][at] <= self.cutoffs_ms[state][rows["shard"][at]]
        due: Bools = in_time & (rows["state"][at] == state)
        return due

    # Small moves.

    def _enter(self, at: Ints, state: int) -> None:
        self.rows["state"][at], self.rows["since_ms"][at] = state, self.now_ms

    def _number(self, at: Ints) -> None:
        for number, own in self.table.by_shard(at):
            ledger = self.shards[number].ledger
            self.rows["period"][own] = np.arange(ledger.period + 1, ledger.period + 1 + len(own))
            ledger.period += len(own)

    def _drop_data(self, at: Ints) -> None:
        for position in self.table.details.keys() & at.tolist() if self.table.details else ():
            self.table.details[position].data = b""

    def _batch(self, at: Ints) -> Batch:
        return Batch(self.plan.ensemble, self.rows, self.table.details).take(at)

    def _count(self, role: Role, outcome: Outcome, events: Bools | int) -> None:
        count = events if isinstance(events, int) else np.count_nonzero(events)
        self.outputs.accounts.outcomes[ROLES.index(role), OUTCOMES.index(outcome)] += count

    def _count_held(self, orphans: Ints, outcome: Outcome) -> None:
        if len(orphans):
            self._count("predictions", outcome, self.rows["answer"][orphans] != SILENT)
            self._count("feedback", outcome, int(self.rows["uncounted"][orphans].sum()))
            self.rows["uncounted"][orphans] = 0


def _firsts(values: Ints) -> Bools:
    """Where each value first occurs."""
    places = np.arange(len(values))
    first = np.full(values.max(initial=0) + 1, len(values))
    np.minimum.at(first, values, places)
    is_first: Bools = first[values] == places
    return is_first


def _in_turns(values: Ints) -> list[Ints]:
    """The places of every value's first occurrence, then those of the second, and so on."""
    if _firsts(values).all():
        return [np.arange(len(values))]
    order = np.argsort(values, kind="stable")
    turn = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return np.split(order[np.argsort(turn, kind="stable")], np.bincount(turn).cumsum()[:-1])
