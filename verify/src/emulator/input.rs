//! Everything that one run depends on, and the first inputs for a function.

use std::collections::BTreeMap;

use minidec::ir::{Class, Expr, Function, StmtKind, Width};

use super::memory::FILLINGS;
use super::random::{Random, mix};

/// How many blocks a run of a small function may take, unless its input says more.
pub(super) const FUEL: usize = 3000;

/// A part of an input that can be set by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Argument(usize),
    Memory(u64, Width),
    /// One of the values that the stand-in makes up for the call with this number.
    Answer(usize, usize),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Input {
    /// Decides the junk, the stand-in's answers and what unwritten memory holds.
    pub seed: u64,
    pub args: Vec<u128>,
    /// Which kind of values unwritten memory holds.
    pub filling: usize,
    /// Whether the file's variables hold such values too, in place of their first ones.
    pub scrambles_data: bool,
    pub bytes: BTreeMap<u64, u8>,
    pub answers: BTreeMap<(usize, usize), u128>,
    pub fuel: usize,
    /// Whether the stand-in also takes the calls that stay inside the file.
    pub is_isolated: bool,
}

impl Input {
    pub fn set(&mut self, source: Source, value: u128) {
        match source {
            Source::Argument(position) => self.args[position] = value,
            Source::Memory(address, width) => {
                self.bytes
                    .extend((0..width.bytes().into()).map(|at| address.wrapping_add(at)).zip(value.to_le_bytes()));
            }
            Source::Answer(call, position) => _ = self.answers.insert((call, position), value),
        }
    }

    /// What the stand-in gives for a result, or stores through an argument.
    pub fn answer(&self, call: usize, position: usize, class: Class, width: Width) -> u128 {
        let mut random = Random(mix(self.seed, (call << 16 | position) as u64));
        if class == Class::Extended {
            return self
                .answers
                .get(&(call, position))
                .map_or_else(|| random.extended(), |answer| answer & width.mask());
        }
        let made_up = match (class, random.below(10)) {
            (Class::Float, _) => random.float(width == Width::W32),
            (_, 0..=2) => 0,
            (_, 3..=7) if width == Width::W64 => random.pointer(),
            (_, 3) => u64::MAX,
            (_, 9) => random.integer(),
            _ => random.small(),
        };
        self.answers.get(&(call, position)).copied().unwrap_or(made_up.into()) & width.mask()
    }
}

/// Makes the inputs that a function gets before anything is known of where they seed.
pub(super) struct Sampler {
    /// For each parameter: its class, its width, and how many times in a hundred it is given a pointer.
    params: Vec<(Class, Width, usize)>,
    /// The edges of each width, −40 to 40, and then the function's constants with their neighbours.
    edges: Vec<u64>,
}

impl Sampler {
    pub fn new(function: &Function) -> Sampler {
        let exprs = &function.exprs;
        let (mut bases, mut constants) = (Vec::new(), Vec::new());
        let mut note_base =
            |address| bases.extend(exprs.as_var(minidec::ir::Address::of(exprs, address, Width::W8).base));
        let mut reaches_out = false;
        function.for_each_expr(|expr| {
            reaches_out |= exprs.has_load(expr);
            exprs.walk(expr, &mut |node| match exprs[node] {
                Expr::Load(address, _) => note_base(address),
                Expr::Const(pattern) => constants.push(exprs.width(node).signed(pattern) as u64),
                _ => {}
            });
        });
        for stmt in function.blocks.iter().flat_map(|block| &block.stmts) {
            reaches_out |= stmt.has_effect();
            if let StmtKind::Store { address, .. } = stmt.kind {
                note_base(address);
            }
        }
        let describe = |param: &minidec::ir::Param| {
            let width = exprs.var_width(param.var);
            let chance = if bases.contains(&param.var) { 95 } else { 50 };
            (param.class, width, if width == Width::W64 && reaches_out { chance } else { 0 })
        };
        constants.retain(|&constant| (constant as i64).unsigned_abs() > 40);
        constants.sort_unstable();
        constants.dedup();
        let limits = [31, 63, 15, 7]
            .map(|top| 1u64 << top)
            .into_iter()
            .flat_map(|top| [top.wrapping_neg(), top - 1, top, top - 1 + top]);
        let neighbours =
            constants.into_iter().flat_map(|constant| [constant, constant.wrapping_sub(1), constant.wrapping_add(1)]);
        let edges = limits.chain((-40..=40).map(|number: i64| number as u64)).chain(neighbours).collect();
        Sampler { params: function.params.iter().map(describe).collect(), edges }
    }

    /// The first inputs take the edges in turn, so that each integer parameter meets them all.
    pub fn input(&self, number: usize, runs: usize, random: &mut Random) -> Input {
        let swept = self.edges.len().min(runs - runs / 8);
        let mut args: Vec<u128> = Vec::new();
        for (position, &(class, width, pointer_chance)) in self.params.iter().enumerate() {
            let value = match class {
                Class::Float => u128::from(random.float(width != Width::W64)) | u128::from(random.float(false)) << 64,
                Class::Extended => random.extended(),
                _ if position > 0 && number >= swept && random.percent(25) => {
                    random.pick(&args).wrapping_add(random.pick(&[0, 0, 1, 4, 8]))
                }
                _ if random.percent(pointer_chance) => random.pointer().into(),
                _ if number < swept => self.edges[(number + 37 * position) % swept].into(),
                _ if random.percent(30) => random.pick(&self.edges).into(),
                _ => random.integer().into(),
            };
            args.push(value & width.mask());
        }
        let (seed, filling, scrambles_data) = (random.next(), random.below(FILLINGS), random.percent(35));
        Input { seed, args, filling, scrambles_data, fuel: FUEL, ..Input::default() }
    }
}
