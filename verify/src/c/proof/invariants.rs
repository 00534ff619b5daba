//! Generalizes the states that meet at a pair, as Kildall's value numbering does.
//!
//! A variable keeps its term if all states agree on it. The others fall into classes that are equal in every state, and
//! each class gets a new unknown. At the head of a loop the classes are optimistic, and are split when a back edge shows
//! them wrong.

use std::collections::BTreeMap;

use minidec::ir::{ExprId, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::product::{Pair, Product, State};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Variable {
    Ir(VarId),
    C(VarId),
}

impl Variable {
    fn all(state: &State) -> impl Iterator<Item = Variable> {
        state.ir.keys().map(|&var| Variable::Ir(var)).chain(state.c.values.keys().map(|&var| Variable::C(var)))
    }

    fn get(self, state: &State) -> Option<ExprId> {
        match self {
            Variable::Ir(var) => state.ir.get(&var).copied(),
            Variable::C(var) => state.c.values.get(&var).copied(),
        }
    }

    fn set(self, state: &mut State, term: Option<ExprId>) {
        let (values, var) = match self {
            Variable::Ir(var) => (&mut state.ir, var),
            Variable::C(var) => (&mut state.c.values, var),
        };
        match term {
            Some(term) => values.insert(var, term),
            None => values.remove(&var),
        };
    }
}

/// What earlier rounds have learnt about a pair.
#[derive(Default)]
pub struct Shape {
    /// Variables of different colours are not equal in every state.
    colours: FxHashMap<Variable, usize>,
    varying: FxHashSet<Variable>,
    unset: FxHashSet<Variable>,
    /// How many of the facts hold in every state.
    facts: Option<usize>,
}

/// The state in which a pair has run.
pub struct Entry {
    pub state: State,
    /// The unknowns that stand for its classes.
    unknowns: FxHashSet<ExprId>,
}

impl Product<'_> {
    pub fn generalize(&mut self, pair: Pair, mut arrivals: Vec<State>) -> Entry {
        let (block, mut unknowns) = (self.ir.cfg.reverse_postorder()[pair.0], FxHashSet::default());
        let (is_header, shape) = (self.ir.is_header(block), self.shapes.get(&pair));
        if arrivals.len() == 1 && !is_header && shape.is_none() {
            return Entry { state: arrivals.remove(0), unknowns };
        }
        let mut state = arrivals[0].clone();
        for other in &arrivals[1..] {
            state.c.facts.meet(&other.c.facts);
            state.c.has_moved &= other.c.has_moved;
        }
        if is_header || shape.is_some() {
            (state.c.loads, state.c.has_moved) = (Vec::new(), false);
        }
        if let Some(count) = shape.and_then(|shape| shape.facts) {
            state.c.facts.truncate(count);
        }
        let assigned = if is_header { self.c.assigned_before(pair.1, &state.c.values) } else { FxHashSet::default() };
        let phis: FxHashSet<_> =
            self.ir.function[block].phis.iter().filter(|_| is_header).map(|phi| Variable::Ir(phi.dst)).collect();
        let varies = |variable: &Variable| shape.is_some_and(|shape| shape.varying.contains(variable));
        let is_assigned = |variable: &Variable| matches!(variable, Variable::C(var) if assigned.contains(var));
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for variable in Variable::all(&arrivals[0]) {
            let terms: Option<Vec<_>> = arrivals.iter().map(|arrival| variable.get(arrival)).collect();
            let Some(terms) = terms.filter(|_| shape.is_none_or(|shape| !shape.unset.contains(&variable))) else {
                variable.set(&mut state, None);
                continue;
            };
            let differs = terms.iter().any(|&term| term != terms[0]);
            let may_vary = differs || varies(&variable) || phis.contains(&variable) || is_assigned(&variable);
            classes
                .entry((terms, may_vary, shape.and_then(|shape| shape.colours.get(&variable))))
                .or_default()
                .push(variable);
        }
        let mut merged = FxHashMap::default();
        for ((terms, ..), members) in classes {
            // A phi whose copies are all coalesced is likely to keep its value.
            let is_phi = members.iter().any(|member| phis.contains(member)) && members.iter().any(is_assigned);
            if is_phi || members.iter().any(varies) || terms.iter().any(|&term| term != terms[0]) {
                let unknown = self.terms.unknown(self.terms.width(terms[0]));
                unknowns.insert(unknown);
                members.into_iter().for_each(|member| member.set(&mut state, Some(unknown)));
                merged.insert(terms, unknown);
            }
        }
        // The C may do once, after the join, what the IR has loaded on each way to it.
        state.c.loads.retain_mut(|(address, value)| {
            let loaded = |arrival: &State| arrival.c.loaded(&self.terms, *address, self.terms.width(*value));
            let Some(values) = arrivals.iter().map(loaded).collect::<Option<Vec<_>>>() else { return false };
            let shared =
                if values.iter().all(|own| own == value) { Some(*value) } else { merged.get(&values).copied() };
            shared.map(|shared| *value = shared).is_some()
        });
        Entry { state, unknowns }
    }

    /// Whether a state is the entry's with some terms for its unknowns. If it is not, the pair's shape takes it in.
    pub fn is_covered(&mut self, pair: Pair, entry: &Entry, late: &State) -> bool {
        let (mut instances, mut failures) = (FxHashMap::default(), Vec::new());
        for variable in Variable::all(&entry.state) {
            let (general, own) = (variable.get(&entry.state).expect("it is one of the state's"), variable.get(late));
            let wanted = if entry.unknowns.contains(&general) {
                *instances.entry(general).or_insert(own)
            } else {
                Some(general)
            };
            failures.extend((own.is_none() || own != wanted).then_some((variable, entry.unknowns.contains(&general))));
        }
        let (general, own) = (&entry.state.c, &late.c);
        let lost = general.facts.first_missing_from(&own.facts);
        if failures.is_empty()
            && lost.is_none()
            && general.loads.iter().all(|load| own.loads.contains(load))
            && general.has_moved <= own.has_moved
        {
            return true;
        }
        let (shape, mut colours) = (self.shapes.entry(pair).or_default(), FxHashMap::default());
        shape.facts = [shape.facts, lost].into_iter().flatten().min();
        shape.varying.extend(failures.iter().filter(|failure| !failure.1).map(|failure| failure.0));
        for variable in Variable::all(&entry.state) {
            let (key, count) = ((shape.colours.get(&variable).copied(), variable.get(late)), colours.len());
            shape.unset.extend(key.1.is_none().then_some(variable));
            shape.colours.insert(variable, *colours.entry(key).or_insert(count));
        }
        false
    }
}
