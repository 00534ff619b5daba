//! Gives the numbers of a finished function their names, from what they are compared with, assigned to or passed to.

use super::expressions::variable_of;
use super::spelling::{character, is_character, number, spell};
use crate::c::ast::{Entity, Expr, ExprId, Exprs, FunctionDefinition, Infix, List, Macro, Member, Prefix, StmtKind};
use crate::c::constants::{Constants, SetId, Site, Spelling};
use crate::c::link::Plan;
use crate::c::names::GlobalId;
use crate::c::tree::Tree;
use crate::c::types::Type;

/// How often the assignments are gone through. A set gets one copy further against their order in each round.
const ROUNDS: usize = 2;
/// So many letters among the labels of a switch are no accident.
const MIN_LETTERS: usize = 3;

/// Where a value goes.
#[derive(Clone, Copy)]
enum Target {
    Variable(usize),
    Place(ExprId),
    Set(SetId),
}

struct Namer<'a> {
    exprs: &'a mut Exprs,
    constants: &'a Constants,
    /// The set of each variable. That of a pointer is the set of what it points to.
    variables: Vec<Option<SetId>>,
}

pub fn name_constants(function: &mut FunctionDefinition, tree: &Tree, plan: &Plan, constants: &Constants) {
    let FunctionDefinition { exprs, stmts, variables, params, frames, header, .. } = function;
    let mut namer = Namer { exprs, constants, variables: vec![None; variables.len()] };
    for (at, param) in params.iter().enumerate() {
        namer.variables[param.index()] = constants.at(Site::Argument(header.name, at), |_| None);
    }
    for (local, source) in &tree.sources {
        let own = &mut namer.variables[variable_of(*local).index()];
        *own = constants.of_type(&source.ty).or(*own);
    }
    for (frame, variable) in plan.frames.iter().zip(frames).filter(|(frame, _)| frame.name.is_some()) {
        let source = tree.source.objects.iter().find(|object| object.0 == -frame.depth);
        namer.variables[variable.index()] = source.and_then(|(_, source)| constants.of_type(&source.ty));
    }
    let (mut flows, result) = (namer.flows(), constants.at(Site::Result(header.name), |_| None));
    flows.extend(stmts.lists.iter().filter_map(|stmt| match stmt.kind {
        StmtKind::Define(variable, value) => Some((Target::Variable(variable.index()), value)),
        StmtKind::Return(value) => result.map(Target::Set).zip(value),
        _ => None,
    }));
    namer.infer(&flows);
    for &(target, value) in &flows {
        namer.spell(value, namer.set_of_target(target), true);
    }
    namer.exprs.ids().for_each(|id| namer.operands(id));
    for stmt in stmts.lists.iter() {
        if let StmtKind::Switch { value, cases } = stmt.kind {
            let labels = stmts.cases[cases].iter().flat_map(|case| &namer.exprs[case.values]).copied().collect();
            namer.switch(value, labels);
        }
    }
}

impl Namer<'_> {
    fn spell(&mut self, value: ExprId, set: Option<SetId>, is_whole: bool) {
        set.inspect(|&set| spell(self.exprs, value, &self.constants[set], is_whole));
    }

    /// What a callee is known by in a [`Site`].
    fn function(&self, callee: ExprId) -> Option<GlobalId> {
        match self.exprs[callee] {
            Expr::Name(Entity::Global(name)) => Some(name),
            Expr::Name(Entity::Helper(id)) => self.constants.system_calls.get(&self.exprs[id].name).copied(),
            _ => None,
        }
    }

    fn at_call(&self, site: Site, args: List<ExprId>) -> Option<SetId> {
        self.constants.at(site, |at| number(self.exprs, *self.exprs[args].get(at)?))
    }

    /// The set that a value is from, or that a pointer points to.
    fn set_of(&self, id: ExprId) -> Option<SetId> {
        let at = |site| self.constants.at(site, |_| None);
        let set = match self.exprs[id] {
            Expr::Name(Entity::Variable(variable)) => self.variables[variable.index()],
            Expr::Name(Entity::Global(name)) | Expr::Dot(_, Member::Global(name)) => at(Site::Variable(name)),
            Expr::Name(Entity::Macro(_, Macro::Errno(function))) => at(Site::Result(function)),
            Expr::Dot(_, member) | Expr::Arrow(_, member) => at(Site::Member(member)),
            Expr::Call(callee, args) if let Some(name) = self.function(callee) => {
                self.at_call(Site::Result(name), args)
            }
            // A pointer to something of another size points to something else.
            Expr::Cast(_, inner) if self.exprs.ty(id).is_pointer() => {
                let unit = |id| self.exprs.ty(id).pointee().and_then(Type::scalar_width);
                self.set_of(inner).filter(|_| unit(id) == unit(inner))
            }
            Expr::Cast(_, inner) if self.exprs.ty(inner).is_int() => self.set_of(inner),
            Expr::Prefix(Prefix::Dereference | Prefix::AddressOf, inner) | Expr::Index(inner, _) => self.set_of(inner),
            Expr::Infix(Infix::Add, pointer, _) if self.exprs.ty(id).is_pointer() => self.set_of(pointer),
            Expr::Assign(None, a, b) | Expr::Conditional(_, a, b) => self.set_of(a).or_else(|| self.set_of(b)),
            Expr::Infix(Infix::BitAnd | Infix::BitOr | Infix::BitXor, a, _) => {
                self.set_of(a).filter(|&set| self.constants[set].has_flags())
            }
            _ => None,
        };
        set.or((Type { stars: 0, ..self.exprs.ty(id) } == Type::CHAR).then(Constants::characters))
    }

    fn set_of_target(&self, target: Target) -> Option<SetId> {
        match target {
            Target::Variable(variable) => self.variables[variable],
            Target::Place(place) => self.set_of(place),
            Target::Set(set) => Some(set),
        }
    }

    /// The assignments, and the arguments whose sets are known.
    fn flows(&self) -> Vec<(Target, ExprId)> {
        let (exprs, mut flows) = (&*self.exprs, Vec::new());
        for id in exprs.ids() {
            match exprs[id] {
                Expr::Assign(None, place, value) => flows.push(match exprs[place] {
                    Expr::Name(Entity::Variable(variable)) => (Target::Variable(variable.index()), value),
                    _ => (Target::Place(place), value),
                }),
                Expr::Call(callee, args) if let Some(name) = self.function(callee) => {
                    // A run stands for several arguments.
                    let single =
                        exprs[args].iter().take_while(|&&arg| !matches!(exprs[arg], Expr::Name(Entity::Run(_))));
                    let flow = |(at, &arg)| Some((Target::Set(self.at_call(Site::Argument(name, at), args)?), arg));
                    flows.extend(single.enumerate().filter_map(flow));
                }
                _ => {}
            }
        }
        flows
    }

    /// Gives a variable the set of all that is assigned to it, apart from numbers, or else that of where it goes.
    fn infer(&mut self, flows: &[(Target, ExprId)]) {
        let mut sources = Vec::new();
        for _ in 0..ROUNDS {
            sources = vec![None; self.variables.len()];
            for &(target, value) in flows.iter().filter(|flow| !self.is_numbers(flow.1)) {
                let (Target::Variable(variable), set) = (target, self.set_of(value)) else { continue };
                sources[variable] = Some(set.filter(|_| sources[variable].is_none_or(|others| others == set)));
            }
            self.variables.iter_mut().zip(&sources).for_each(|(own, source)| *own = own.or(source.flatten()));
        }
        for &(target, value) in flows {
            if let Expr::Name(Entity::Variable(variable)) = self.exprs[value]
                && sources[variable.index()].is_none()
                && self.exprs.ty(value).is_int()
            {
                // Any small number may be stored in a byte.
                let set = self.set_of_target(target).filter(|&set| set != Constants::characters());
                self.variables[variable.index()] = self.variables[variable.index()].or(set);
            }
        }
    }

    fn is_numbers(&self, id: ExprId) -> bool {
        number(self.exprs, id).is_some()
            || matches!(self.exprs[id], Expr::Conditional(_, a, b) if self.is_numbers(a) && self.is_numbers(b))
    }

    /// Spells the right operand of a comparison or of a mask with the set of the left.
    fn operands(&mut self, id: ExprId) {
        use Infix::*;
        let (Expr::Infix(operator, a, b) | Expr::Assign(Some(operator), a, b)) = self.exprs[id] else { return };
        let Some((value, set)) = number(self.exprs, b).filter(|_| self.exprs.ty(a).is_int()).zip(self.set_of(a)) else {
            return;
        };
        let is_text = self.constants[set].spelling == Spelling::Characters && self.exprs.ty(b) == Type::INT;
        let is_among = |number: i32, ends: &[u8]| is_text && ends.iter().any(|&end| i32::from(end) == number);
        // Compilers turn `c >= '0'` into `c > 47`.
        let (operator, bound) = match operator {
            Greater | LessOrEqual if is_among(value.saturating_add(1), b"0Aa") => {
                (if operator == Greater { GreaterOrEqual } else { Less }, value + 1)
            }
            Less | GreaterOrEqual if is_among(value.saturating_sub(1), b"9Zz") => {
                (if operator == Less { LessOrEqual } else { Greater }, value - 1)
            }
            Equal | NotEqual => return self.spell(b, Some(set), false),
            Less | LessOrEqual | Greater | GreaterOrEqual if !self.constants[set].has_flags() && value != 0 => {
                return self.spell(b, Some(set), false);
            }
            BitAnd | BitOr | BitXor if self.constants[set].has_flags() => return self.spell(b, Some(set), false),
            Sub if is_among(value, b"0Aa") => return self.spell(b, Some(set), false),
            _ => return,
        };
        let bound = character(self.exprs, bound);
        let comparison = self.exprs.infix(operator, a, bound);
        self.exprs.replace(id, comparison);
    }

    fn switch(&mut self, value: ExprId, labels: Vec<ExprId>) {
        let numbers: Vec<_> = labels.iter().filter_map(|&label| number(self.exprs, label)).collect();
        let letters =
            numbers.iter().filter(|&&it| u8::try_from(it).is_ok_and(|byte| byte.is_ascii_alphabetic())).count();
        // Long options and tokens are numbered above the characters.
        let may_mix = |&it: &i32| !(1..128).contains(&it) || is_character(it);
        let is_text = letters >= MIN_LETTERS.max(numbers.iter().filter(|&&it| it < 128).count() / 2)
            && numbers.iter().all(may_mix);
        let set = self.set_of(value).or(is_text.then(Constants::characters));
        labels.into_iter().for_each(|label| self.spell(label, set, true));
    }
}
