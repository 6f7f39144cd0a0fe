//! Lets a task start when its inputs have succeeded, and skips it when one has not.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::engine::ledger::{Ledger, State};
use crate::engine::{Engine, Lineage, PoolName, SweepName};
use crate::space::{Need, Plan};

/// How far the inputs from one earlier step have got.
#[derive(Debug)]
struct Arrivals {
    /// For each group, its inputs that have not succeeded, and those of them that never will.
    missing: Vec<(u32, u32)>,
    /// Nothing waits for the rest of the step.
    open: bool,
}

#[derive(Debug)]
pub struct Gate {
    needs: Vec<Arrivals>,
    /// The tasks whose inputs are mostly at a pool's sites already.
    pub homes: BTreeMap<PoolName, RoaringBitmap>,
    /// A task has all of the inputs that it will get, and its key still covers others.
    pub outdated: bool,
}

impl Arrivals {
    /// Adds to `touched` the tasks that may now start, or be skipped.
    fn take_in(&mut self, need: &Need, earlier: &Ledger, news: &RoaringBitmap, touched: &mut RoaringBitmap) {
        for (index, group) in news.iter().filter_map(|index| Some((index, need.group_of_input(index)?))) {
            let (missing, lost) = &mut self.missing[group as usize];
            let first_loss = !earlier.has_succeeded_at(index) && *lost == 0;
            if earlier.has_succeeded_at(index) {
                *missing -= 1
            } else {
                *lost += 1
            }
            if first_loss || *missing == *lost {
                touched.extend(need.takers(group));
            }
        }
    }
}

impl Gate {
    fn new(plan: &Plan) -> Self {
        let arrivals = |need: &Need| Arrivals {
            missing: (0..need.groups()).map(|group| (need.inputs(group).len() as u32, 0)).collect(),
            open: !plan.policy.barrier,
        };
        Self { needs: plan.needs.iter().map(arrivals).collect(), homes: BTreeMap::new(), outdated: false }
    }

    fn verdict(&mut self, plan: &Plan, index: u32) -> State {
        let needs = || {
            plan.needs
                .iter()
                .zip(&self.needs)
                .map(|(need, had)| (need, had.open, had.missing[need.group(index) as usize]))
        };
        if needs().any(|(need, _, (_, lost))| lost > 0 && !need.tolerant) {
            return State::Skipped;
        }
        let all_ended = needs().all(|(_, open, (missing, lost))| open && missing == lost);
        let all_there = needs().all(|(_, _, (missing, _))| missing == 0);
        self.outdated |= all_ended && !all_there;
        if all_ended && all_there { State::Pending } else { State::Blocked }
    }
}

impl Engine {
    /// Passes on what has ended since the last time, or with `anew`, all that has.
    pub(in crate::engine) fn open_gates(&mut self, root: &SweepName, mut anew: bool) {
        let Some(workflow) = self.workflows.get_mut(root).filter(|workflow| anew || !workflow.stale) else { return };
        workflow.stale = false;
        let (order, mut news) = (workflow.order.clone(), BTreeMap::<SweepName, RoaringBitmap>::new());
        // A copy that succeeds after its task was given up undoes a skip.
        anew |= order.iter().any(|name| self.sweeps[name].ledger.reversed);
        for name in order {
            let Some(step) = self.sweeps.get_mut(&name) else { continue };
            let Some(plan) = step.plan.as_ref().map(Arc::clone) else { continue };
            let mut gate = step.gate.take().filter(|_| !anew).unwrap_or_else(|| Gate::new(&plan));
            let mut lineage = step.lineage.take().filter(|_| !anew).unwrap_or_else(|| Lineage::new(&plan));
            let mut touched = RoaringBitmap::new();
            for (place, (need, arrivals)) in plan.needs.iter().zip(&mut gate.needs).enumerate() {
                let earlier = root.step(&need.earlier.step);
                let ledger = &self.sweeps[&earlier].ledger;
                arrivals.take_in(need, ledger, &news[&earlier], &mut touched);
                for (index, success) in
                    news[&earlier].iter().filter_map(|index| Some((index, ledger.yields.get(&index)?)))
                {
                    lineage.add(&plan, place, index, success);
                }
                if !arrivals.open && ledger.has_ended() {
                    arrivals.open = true;
                    touched.insert_range(0..plan.tasks.count());
                }
            }
            if anew && (!plan.needs.is_empty() || self.sweeps[&name].ledger.holds_back()) {
                touched.insert_range(0..plan.tasks.count());
            }
            let verdicts: Vec<_> = touched.iter().map(|index| (index, gate.verdict(&plan, index))).collect();
            for (index, _) in verdicts.iter().filter(|(_, verdict)| *verdict == State::Pending) {
                self.home_of(root, &plan, *index)
                    .into_iter()
                    .for_each(|pool| _ = gate.homes.entry(pool).or_default().insert(*index));
            }
            let Some(step) = self.sweeps.get_mut(&name) else { continue };
            self.placed.take_if(|_| !verdicts.is_empty());
            verdicts.into_iter().for_each(|(index, verdict)| step.ledger.admit(index, verdict));
            (step.gate, step.lineage) = (Some(gate), Some(lineage));
            news.insert(name, step.ledger.take_news(anew));
        }
    }
}
