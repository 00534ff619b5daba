//! Mutation testing of the checkers: a real run of a pass, with its result and its hints changed together.
//!
//! Hints that are changed at random seldom fit a wrong result, so most mutations of the result also write the hints that
//! a pass would give for it, and some build a whole argument that assumes what it is to show.

mod hints;
mod result;

use arbitrary::Unstructured;
use minidec::ir::{BlockId, Expr, ExprId, Function, VarId, Width};
use minidec::passes::{self, Options, Pass, ProofKind, Stage, Trace};

use super::lowered;

/// The bytes that direct the mutations. They come first, so that a fuzzer can vary them and the function apart.
const MUTATION_BYTES: usize = 192;
/// How often a mutation is tried again when it leaves an invalid function.
const ATTEMPTS: usize = 6;

/// Functions so small that a mutation often hits what matters: a guard, a copy, a phi, a store.
const SHAPES: [&str; 6] = [
    "b0: if <|p0|p2|> <|==|!=|> 0 goto b1 else b2
     b1: x = <|p0|p2|>; return <|x|x + 1|>
     b2: y = <|p0|p2|p0 & 7|>; return y",
    "b0: r = <|p0|p2|undefined|0|>; if p2 == 0 goto b1 else b2
     b1: x = <|p0|p2|p2|0|undefined|>; r = <|p0|p2|x|>; goto b2
     b2: y = r; return <|y|y + r|y - r|p0|>",
    "symbol @g = function 0x10
     b0: i = <|0|p0 & 3|>; j = <|0|i|p2|undefined|>; k = <|p0|undefined|>; goto b1
     b1: y = j; call @g(<|k|y|undefined:32|>); i = i + 1; j = <|j + 1|p0|j|>; if i <u 4 goto b1 else b2
     b2: return <|y|j - i|k|>",
    "b0: if p0 <u 5 goto b1 else b2
     b1: goto b2
     b2: c = phi(b0: 0, b1: <|1|p2|>); r = phi(b0: <|undefined|p0|>, b1: <|p2|undefined|>); if c == 0 goto b3 else b4
     b3: s = phi(b2: r); t = phi(b2: <|r|p0|>); return <|s - t|s|>
     b4: return <|0|p0 / p2|load32(p1)|>",
    "symbol @g = function 0x10
     b0: store32(frame - 8) = p0; store32(frame - <|8|6|16|>) = p2; if p2 <u 9 goto b1 else b2
     b1: <|call @g(frame - 8)|store32(frame - 8) = 1|store32(p1) = load32(p1 + 2)|>; goto b2
     b2: return load32(<|frame - 8|frame - 16|p1|>)",
    "b0: a = p0 + p2; if a <u 9 goto b1 else b2
     b1: <|p0 = p0 * 3|a = p2 + p0|a = p0 / p2|>; goto b2
     b2: return (p0 + p2) * a",
];

/// What a dishonest pass could hand to a checker. Both functions are valid, and the result may or may not be wrong.
#[derive(Clone, Debug)]
pub struct Forgery {
    /// The checker that it is meant for.
    pub kind: ProofKind,
    /// The original.
    pub before: Function,
    /// The result. Its arena extends that of `before`.
    pub after: Function,
    /// The hints.
    pub trace: Trace,
}

/// A forgery, as the bytes direct.
pub fn forgery(bytes: &[u8]) -> Forgery {
    let (choices, shape) = bytes.split_at(bytes.len().min(MUTATION_BYTES));
    let mut bytes = Unstructured::new(choices);
    let Forgery { kind, before, after, trace } = honest_run(&mut bytes, shape);
    let mut forger = Forger { bytes, before: &before, after, trace };
    for _ in 0..forger.pick(&[1, 1, 1, 2, 2, 4]).unwrap_or(1) {
        forger.mutate(kind);
    }
    let Forger { after, trace, .. } = forger;
    Forgery { kind, before, after, trace }
}

/// A function, and what some pass makes of it, which may be nothing.
fn honest_run(bytes: &mut Unstructured<'_>, shape: &[u8]) -> Forgery {
    let (table, mut below) = (Pass::all().collect::<Vec<_>>(), |count: usize| bytes.choose_index(count).unwrap_or(0));
    // Few passes share each kind but `Values`, which has the most hints and so takes a larger share.
    let mut kinds = vec![ProofKind::Values; 5];
    table.iter().for_each(|pass| kinds.extend((!kinds.contains(&pass.proof)).then_some(pass.proof)));
    let kind = kinds[below(kinds.len())];
    let mut before = match below(4) {
        _ if kind == ProofKind::Specialization => super::flattened(shape),
        0 | 1 => lowered::from_shapes(&SHAPES, &mut Unstructured::new(shape)),
        2 => super::lowered(shape),
        _ => super::function(&shape[..shape.len().min(32 << below(5))]),
    };
    if !matches!(kind, ProofKind::Available | ProofKind::Renaming) {
        passes::to_ssa(&mut before);
        if below(4) == 3 {
            passes::optimize(&mut before, &Options { max_rounds: below(3), ..Options::default() });
        }
    }
    let mut order: Vec<_> = table.into_iter().filter(|pass| pass.proof == kind).collect();
    let (first, is_idle) =
        (below(order.len()), below(2) == 0 && !matches!(kind, ProofKind::Renaming | ProofKind::Specialization));
    order.rotate_left(first);
    order.retain(|_| !is_idle);
    let mut run = None;
    let mut observe = |Stage { pass, before, after, trace }: &Stage<'_>| {
        if pass.proof == kind && run.is_none() {
            run = Some(Forgery { kind, before: (*before).clone(), after: (*after).clone(), trace: (*trace).clone() });
        }
    };
    passes::run_passes(&mut before.clone(), &order, &Options::default(), Some(&mut observe));
    let mut run = run.unwrap_or_else(|| Forgery { kind, after: before.clone(), before, trace: Trace::default() });
    if run.trace.block_starts.is_empty() {
        run.trace.block_starts = run.after.block_ids().collect();
    }
    run
}

struct Forger<'a> {
    bytes: Unstructured<'a>,
    before: &'a Function,
    after: Function,
    trace: Trace,
}

/// A mutation. It gives `None` if the function has nothing that it applies to.
type Mutation<'a> = fn(&mut Forger<'a>) -> Option<()>;

impl<'a> Forger<'a> {
    /// Makes one change that leaves a valid function, mostly of a sort that this kind of pass may make.
    fn mutate(&mut self, kind: ProofKind) {
        let likely: &[Mutation<'a>] = match kind {
            ProofKind::Values => &[Self::replace_node, Self::replace_variable, Self::redefine, Self::argue_in_a_circle],
            ProofKind::Invariants => &[Self::replace_node, Self::replace_variable, Self::claim_invariant],
            ProofKind::ControlFlow | ProofKind::Simulation | ProofKind::Specialization => {
                &[Self::thread_edge, Self::retarget_edge, Self::replace_variable, Self::change_block_map]
            }
            ProofKind::DeadStores => &[Self::delete_statement],
            ProofKind::SplitStores => &[Self::split_store],
            ProofKind::Available => &[Self::name_value],
            ProofKind::Renaming => &[Self::replace_node, Self::replace_variable],
        };
        let others: &[Mutation<'a>] = &[
            Self::replace_node,
            Self::delete_statement,
            Self::move_statement,
            Self::retarget_edge,
            Self::name_value,
            Self::change_outline,
            Self::change_step,
            Self::change_phi_hint,
            Self::change_block_map,
        ];
        let (after, trace) = (self.after.clone(), self.trace.clone());
        for _ in 0..ATTEMPTS {
            let mutations = if self.one_in(4) { others } else { likely };
            if self.pick(mutations).and_then(|mutation| mutation(self)).is_some() && self.after.validate().is_ok() {
                return;
            }
            (self.after, self.trace) = (after.clone(), trace.clone());
        }
    }

    fn below(&mut self, count: usize) -> usize {
        self.bytes.choose_index(count).unwrap_or(0)
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        choices.get(self.below(choices.len())).copied()
    }

    fn block(&mut self) -> BlockId {
        BlockId::new(self.below(self.after.blocks.len()))
    }

    /// A block of the result and a line in it, whose statement passes the test.
    fn statement(&mut self, test: impl Fn(&minidec::ir::Stmt) -> bool) -> Option<(BlockId, usize)> {
        let after = &self.after;
        let lines = after.block_ids().flat_map(|id| (0..after[id].stmts.len()).map(move |line| (id, line)));
        self.pick(&lines.filter(|&(id, line)| test(&after[id].stmts[line])).collect::<Vec<_>>())
    }

    /// A block of the result, and the place of one of its phis.
    fn phi(&mut self) -> Option<(BlockId, usize)> {
        let after = &self.after;
        let phis = after.block_ids().flat_map(|id| (0..after[id].phis.len()).map(move |line| (id, line)));
        self.pick(&phis.collect::<Vec<_>>())
    }

    /// A node that either function evaluates, and that passes the test.
    fn node(&mut self, test: impl Fn(Expr, Width) -> bool) -> Option<ExprId> {
        let (exprs, mut nodes) = (&self.after.exprs, Vec::new());
        for function in [self.before, &self.after] {
            function.for_each_expr(|root| {
                exprs.walk(root, &mut |id| nodes.extend(test(exprs[id], exprs.width(id)).then_some(id)))
            });
        }
        self.pick(&nodes)
    }

    /// Some value of this width: most often a constant or a variable that occurs already.
    fn value(&mut self, width: Width) -> ExprId {
        let found = match self.below(8) {
            0..=2 => self.node(|expr, own| own == width && matches!(expr, Expr::Const(_))),
            3 | 4 => self.node(|expr, own| own == width && matches!(expr, Expr::Var(_))),
            5 => self.node(|_, own| own == width),
            6 => Some(self.after.exprs.undefined(width)),
            _ => None,
        };
        found.unwrap_or_else(|| {
            let pattern = self.pick(&[0, 1, u128::MAX]).unwrap_or(0);
            self.after.exprs.constant(pattern, width)
        })
    }

    fn new_var(&mut self, width: Width) -> VarId {
        let stem = self.after.exprs.stem("forged");
        self.after.exprs.new_var(stem, width)
    }

    /// Replaces a node wherever it occurs in the result.
    fn replace(&mut self, old: ExprId, new: ExprId) {
        self.after.map_exprs(|exprs, root| exprs.rewrite(root, &mut |_, id| if id == old { new } else { id }));
    }
}
