//! Constraint generation: one walk over a function, which notes what each operator says about its operands.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::constraints::{CallSite, Constraints, var_of};
use super::shape::{Access, gcd};
use super::sums::{MAX_OFFSET, SumConstraint};
use super::terms::{Category, TypeTerm, TypeVar};
use super::unify::Unifier;
use crate::c::lanes::lanes_of;
use crate::c::operations;
use crate::c::tree::{Callee, Kind, LocalId, NodeId, Offset, Region, Stmt, Sum, Term, Tree, Version, for_each_root};
use crate::c::types::{Lane, Type};
use crate::ir::{BinaryOp, Class, Intrinsic, LaneOp, SymbolKind, TernaryOp, UnaryOp, Width};

/// Votes for a use that needs a cast unless the type has its signedness.
const CAST_VOTES: i32 = 4;
/// Votes against a signed type from arithmetic, which then needs a cast or a suffix unless it cannot overflow.
const WRAP_VOTES: i32 = 3;
/// Votes for a use that merely reads better.
const STYLE_VOTES: i32 = 1;

const UNKNOWN: TypeTerm = TypeTerm::Known(Category::Unknown);
const INTEGER: TypeTerm = TypeTerm::Known(Category::Integer);
const FLOAT: TypeTerm = TypeTerm::Known(Category::Float);
const POINTER: TypeTerm = TypeTerm::Known(Category::Pointer);

/// What the walk has seen. Copies and uses as numbers are weaker than accesses, so they are applied afterward.
pub struct Generator<'a> {
    tree: &'a Tree,
    pub found: Constraints,
    pub copies: Vec<(TypeVar, TypeVar)>,
    /// The lanes that a variable has unless something says more.
    pub vectors: Vec<(TypeVar, Lane)>,
    /// Type variables that are used as numbers, as a pointer sometimes is.
    pub numbers: Vec<TypeVar>,
    /// The sums that are assigned to each local.
    pub updates: Vec<(LocalId, NodeId)>,
    /// The values that are compared with a constant or by sign where paths join, and those of them that are read through.
    pub tested: FxHashSet<(LocalId, u32)>,
    pub followed: FxHashSet<u32>,
}

fn looks_signed(tree: &Tree, node: NodeId) -> bool {
    use BinaryOp::*;
    match tree[node] {
        Kind::Unary(UnaryOp::Sext | UnaryOp::FloatToInt, _) | Kind::Binary(DivS | RemS | ShrS | MinS | MaxS, ..) => {
            true
        }
        Kind::Binary(Add | Sub | Mul, a, b) => {
            looks_signed(tree, a) && (tree.as_const(b).is_some() || looks_signed(tree, b))
        }
        _ => false,
    }
}

/// For an address with an index of elements of this width and one of rows, how many elements a row has.
fn row_length(tree: &Tree, sum: &Sum, width: Width) -> Option<u32> {
    let indices = sum.terms.iter().filter(|term| !matches!(tree[term.node], Kind::Address(..)));
    let (size, scales) = (i64::from(width.bytes()), indices.map(|term| term.scale).collect::<SmallVec<[_; 3]>>());
    let [a, b] = scales[..] else { return None };
    (a.min(b) == size && a.max(b) % size == 0).then(|| u32::try_from(a.max(b) / size).ok())?
}

impl<'a> Generator<'a> {
    pub fn run(tree: &'a Tree, stmts: &[Stmt]) -> Self {
        let mut found = Constraints { sites: vec![CallSite::default(); tree.calls.len()], ..Constraints::default() };
        let vars = &mut found.solver.vars;
        tree.locals.iter().for_each(|&width| _ = vars.add(width));
        found.results = tree.results.iter().map(|slot| vars.add(slot.width)).collect();
        found.frames = tree.stack_slots.iter().map(|_| vars.add(Width::W64)).collect();
        found.symbols = tree.symbols.iter().map(|_| vars.add(Width::W64)).collect();
        let params = tree.params.iter().map(|param| (var_of(param.local), param.class));
        let results = found.results.iter().zip(&tree.results).map(|(&var, slot)| (var, slot.class));
        for (var, _) in params.chain(results).filter(|&(_, class)| class == Class::Float) {
            vars.suggest(var, Category::Float);
        }
        let (copies, numbers, vectors, updates, tested, followed) = Default::default();
        let mut generator = Generator { tree, found, copies, numbers, vectors, updates, tested, followed };
        for_each_root(stmts, &mut |root| _ = generator.value(root));
        generator
    }

    fn vars(&mut self) -> &mut Unifier {
        &mut self.found.solver.vars
    }

    fn copy(&mut self, to: TypeVar, value: NodeId) {
        match (self.value(value), self.tree.as_const(value)) {
            (_, Some(0)) => {}
            (_, Some(_)) if self.tree.width(value) == Width::W128 => {}
            (_, Some(pattern)) => {
                let width = self.tree.width(value);
                self.vars().note_number(to);
                self.vars().vote(
                    to,
                    if (-4096..0).contains(&width.signed(pattern)) && width > Width::W8 { STYLE_VOTES } else { 0 },
                );
            }
            (TypeTerm::Var(from), _) => self.copies.push((to, from)),
            // A vector may be put together as an integer is.
            (TypeTerm::Known(Category::Integer), _)
                if self.tree.width(value) == Width::W128 && self.is_widened(value) => {}
            (TypeTerm::Known(Category::Integer), _) => {
                self.vars().force(to, Category::Integer);
                let is_signed = looks_signed(self.tree, value);
                self.vars().vote(to, if is_signed { STYLE_VOTES } else { 0 });
            }
            (TypeTerm::Known(category), _) => self.vars().suggest(to, category),
        }
    }

    fn is_widened(&self, node: NodeId) -> bool {
        matches!(self.tree[node], Kind::Unary(UnaryOp::Zext, _))
    }

    /// Looks at an operand of an integer operator.
    fn number(&mut self, node: NodeId, votes: i32) {
        if let TypeTerm::Var(var) = self.value(node) {
            self.numbers.push(var);
            self.vars().vote(var, votes);
        }
    }

    fn operand(&mut self, node: NodeId, category: Category) -> TypeTerm {
        let source = self.value(node);
        if let TypeTerm::Var(var) = source {
            self.vars().suggest(var, category);
        }
        source
    }

    fn value(&mut self, node: NodeId) -> TypeTerm {
        let (tree, width) = (self.tree, self.tree.width(node));
        match tree[node] {
            Kind::Const(_) if tree.as_const(node) != Some(0) => INTEGER,
            Kind::Const(_) | Kind::Trap | Kind::Unreachable => UNKNOWN,
            Kind::Local(local, version) => {
                self.numbers.extend((version == Version::Counter).then_some(var_of(local)));
                TypeTerm::Var(var_of(local))
            }
            Kind::Address(Region::Symbol(symbol), _)
                if matches!(tree.symbols[symbol as usize].kind, SymbolKind::String(_)) =>
            {
                self.sum(node, None);
                let text = self.vars().add(width);
                self.vars().force(text, Category::Pointer);
                let letter = self.vars().access(text, 0, Width::W8, 1);
                self.vars().vote(letter, STYLE_VOTES);
                TypeTerm::Var(text)
            }
            Kind::Address(..) => self.sum(node, None),
            Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if width == Width::W64 => self.sum(node, None),
            Kind::Load { address, .. } => self.memory(address, width),
            Kind::Unary(op, a) => self.unary(op, a),
            Kind::Binary(op, a, b) if width == Width::W128 => {
                let term = self.binary(op, a, b);
                tree.converted_lanes(node).map_or(term, |lanes| TypeTerm::Known(Category::Vector(lanes)))
            }
            Kind::Binary(op, a, b) => self.binary(op, a, b),
            Kind::Ternary(TernaryOp::MulAdd(_), a, b, c) => {
                [a, b, c].into_iter().for_each(|operand| _ = self.operand(operand, Category::Float));
                FLOAT
            }
            Kind::Ternary(TernaryOp::LanesMulAdd(_, lane), a, b, c) => {
                let category = Category::Vector(Lane::Float(lane));
                [a, b, c].into_iter().for_each(|operand| _ = self.operand(operand, category));
                TypeTerm::Known(category)
            }
            Kind::Select(condition, a, b) => {
                self.value(condition);
                let var = self.vars().add(width);
                [a, b].into_iter().for_each(|arm| self.copy(var, arm));
                TypeTerm::Var(var)
            }
            Kind::Call(call) => self.call(call as usize, width),
            Kind::Assign(local, value) => {
                self.copy(var_of(local), value);
                self.updates
                    .extend((width == Width::W64 && matches!(tree[value], Kind::Binary(..))).then_some((local, value)));
                TypeTerm::Var(var_of(local))
            }
            Kind::Store { address, value, .. } => {
                if let Kind::Address(region @ Region::Symbol(_), _) = tree[address] {
                    self.found.written.insert(region);
                }
                match self.memory(address, width) {
                    TypeTerm::Var(field) => self.copy(field, value),
                    TypeTerm::Known(_) => drop(self.value(value)),
                }
                UNKNOWN
            }
            Kind::Return(values) => {
                let values = tree.returns[values as usize].iter().enumerate();
                values.for_each(|(at, &value)| self.copy(self.found.results[at], value));
                UNKNOWN
            }
        }
    }

    /// The memory at an address. A `long double` is reached through a cast, so its address only has to be a pointer.
    fn memory(&mut self, address: NodeId, width: Width) -> TypeTerm {
        if width != Width::W80 {
            return self.sum(address, Some(width));
        }
        self.operand(address, Category::Pointer);
        FLOAT
    }

    fn unary(&mut self, op: UnaryOp, a: NodeId) -> TypeTerm {
        use UnaryOp::*;
        match op {
            LaneSigns(lane) => drop(self.operand(a, Category::Vector(Lane::Unsigned(lane)))),
            Not if self.tree.width(a) == Width::W128 => return self.value(a),
            Not | Trunc | ByteSwap | Cond(_) | FloatNeg | FloatAbs | Bitcast => drop(self.value(a)),
            Neg => self.number(a, -CAST_VOTES / 2),
            // Pointers are put into vectors too.
            Zext if self.tree.width(a) == Width::W64 => drop(self.value(a)),
            Zext => self.number(a, -CAST_VOTES),
            Popcount | LeadingZeros | TrailingZeros => self.number(a, 0),
            Abs => self.number(a, STYLE_VOTES),
            Sext | IntToFloat => self.number(a, CAST_VOTES),
            FloatSqrt | FloatRound(_) | FloatResize | FloatWiden | FloatToInt => drop(self.operand(a, Category::Float)),
        }
        match op {
            FloatSqrt | FloatRound(_) | FloatResize | FloatWiden | IntToFloat | FloatNeg | FloatAbs => FLOAT,
            // The low half of a vector may be anything.
            Trunc | Bitcast => UNKNOWN,
            _ => INTEGER,
        }
    }

    fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> TypeTerm {
        use BinaryOp::*;
        let (width, constant) = (self.tree.width(a), self.tree.as_const(b));
        if width == Width::W64 && matches!(op, LtS | LeS | LtU | LeU) {
            self.order(a, b, matches!(op, LtS | LeS));
        }
        let votes = match op {
            Eq | Ne | LtU | LeU => return self.comparison(op, a, b),
            Float(_) | FloatEq | FloatLt | FloatLe | FloatUnordered | FloatFlags => {
                [a, b].into_iter().for_each(|operand| _ = self.operand(operand, Category::Float));
                return if matches!(op, Float(_)) { FLOAT } else { INTEGER };
            }
            // Negation and absolute value keep the type, and so does aligning a pointer.
            Xor | Or if constant == Some(width.sign_bit()) => return self.value(a),
            And if constant == Some(width.sign_bit() - 1) => return self.value(a),
            Lanes(op, lane) => return self.lanes(op, lane, a, b),
            And | Or | Xor if width == Width::W128 => {
                let terms = [a, b].map(|operand| self.value(operand));
                let mut categories = terms.into_iter().map(|term| self.vars().category_of(term));
                return categories
                    .find(|category| matches!(category, Category::Vector(_)))
                    .map_or(UNKNOWN, TypeTerm::Known);
            }
            // Whole lanes may move so.
            Shl | ShrU if width == Width::W128 && constant.is_some_and(|count| count % 8 == 0) => {
                let term = self.value(a);
                if let (TypeTerm::Var(var), ShrU, Some(32 | 96)) = (term, op, constant) {
                    self.vectors.push((var, Lane::Unsigned(Width::W32)));
                }
                return Some(self.vars().category_of(term))
                    .filter(|it| matches!(it, Category::Vector(_)))
                    .map_or(UNKNOWN, TypeTerm::Known);
            }
            And | Or | Xor | MinU | MaxU => {
                [a, b].into_iter().for_each(|operand| _ = self.value(operand));
                let is_small = op == And && constant.is_some_and(|mask| mask < width.sign_bit());
                return if is_small { INTEGER } else { UNKNOWN };
            }
            Shl | ShrU | ShrS => {
                self.number(a, if op == ShrS { CAST_VOTES } else { -CAST_VOTES });
                self.number(b, 0);
                return INTEGER;
            }
            Add | Sub | Mul if width >= Width::W32 => -WRAP_VOTES,
            DivS | RemS | WideDivS | WideRemS | LtS | LeS => CAST_VOTES,
            DivU | RemU | WideDivU | WideRemU => -CAST_VOTES / 2,
            MinS | MaxS => STYLE_VOTES,
            _ => 0,
        };
        [a, b].into_iter().for_each(|operand| self.number(operand, votes));
        INTEGER
    }

    /// A variable has unsigned lanes, whose arithmetic wraps, unless only signed operators take it.
    fn lanes(&mut self, op: LaneOp, lane: Width, a: NodeId, b: NodeId) -> TypeTerm {
        let (input, output) = lanes_of(op, lane);
        let [first, second] = [a, b].map(|operand| self.value(operand));
        // Lanes that are only moved may be floats, if they are wide enough.
        let is_open = op.moves_lanes() && lane >= Width::W32;
        let is_count = matches!(op, LaneOp::Shl | LaneOp::ShrU | LaneOp::ShrS);
        for term in [first, second].into_iter().take(if is_count { 1 } else { 2 }) {
            match term {
                TypeTerm::Var(var) if is_open || matches!(input, Lane::Signed(_)) => self.vectors.push((var, input)),
                TypeTerm::Var(var) => self.vars().suggest(var, Category::Vector(input)),
                TypeTerm::Known(_) => {}
            }
        }
        match self.vars().category_of(first) {
            category @ Category::Vector(own) if op.moves_lanes() && own.width() == lane => TypeTerm::Known(category),
            Category::Unknown if is_open && matches!(first, TypeTerm::Var(_)) => first,
            _ if is_open => {
                let var = self.vars().add(Width::W128);
                self.vectors.push((var, output));
                TypeTerm::Var(var)
            }
            _ => TypeTerm::Known(Category::Vector(output)),
        }
    }

    /// Notes the operands of an ordering that may have wrapped. Addresses have no sign, and a constant that is added to
    /// both sides, as in `p - 1 < q - 1`, is there to wrap.
    fn order(&mut self, a: NodeId, b: NodeId, is_signed: bool) {
        let tree = self.tree;
        let values = [a, b].map(|node| match tree[node] {
            Kind::Local(_, Version::Of(value)) | Kind::Assign(_, value) => value,
            _ => node,
        });
        let is_sum = |&node: &NodeId| matches!(tree[node], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..));
        let offsets = || values.map(|value| tree.sum(value).offset);
        // Compilers cancel the base in `p + a < p + b`, and then compare by sign.
        let share_base = || {
            let [left, right] = values.map(|value| tree.sum(value).terms);
            let local = |term: &Term| {
                if let Kind::Local(local, version) = tree[term.node] { Some((local, version)) } else { None }
            };
            let is_shared = |one| right.iter().filter_map(local).any(|other| other == one);
            left.iter().filter_map(local).any(is_shared)
        };
        let share_offset = || matches!(offsets(), [left, right] if left == right && left != 0);
        if is_signed || values.iter().all(is_sum) && (share_offset() || share_base()) {
            self.found.may_wrap.extend(values.into_iter().filter(is_sum));
        }
        for value in values {
            if let (Kind::Local(local, Version::Joined(joined)), true) = (tree[value], is_signed) {
                self.tested.insert((local, joined));
            }
        }
    }

    fn comparison(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> TypeTerm {
        let (tree, width) = (self.tree, self.tree.width(a));
        let is_ordered = matches!(op, BinaryOp::LtU | BinaryOp::LeU);
        let sources = [self.value(a), self.value(b)];
        for (node, other, source, other_source) in [(a, b, sources[0], sources[1]), (b, a, sources[1], sources[0])] {
            let TypeTerm::Var(var) = source else { continue };
            let is_negative = tree.as_const(other).is_some_and(|pattern| (-4096..0).contains(&width.signed(pattern)));
            self.vars().vote(
                var,
                if is_ordered { -CAST_VOTES / 2 } else { i32::from(is_negative && width > Width::W8) * STYLE_VOTES },
            );
            self.numbers.extend((other_source == INTEGER).then_some(var));
            if let (Kind::Local(local, Version::Joined(value)), Kind::Const(_), Width::W64) =
                (tree[node], tree[other], width)
            {
                self.tested.insert((local, value));
            }
            if let Kind::Local(_, Version::Of(sum)) = tree[node]
                && matches!(tree[sum], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
                && match tree[other] {
                    Kind::Const(_) => true,
                    Kind::Local(_, start) => {
                        is_ordered
                            && tree.count(sum, |term| matches!(term, Kind::Local(_, version) if version == start)) > 0
                    }
                    _ => false,
                }
            {
                self.found.may_wrap.insert(sum);
            }
            if width == Width::W64 && tree.as_const(other).is_some_and(|end| end != 0) {
                let stepped = if let Kind::Local(_, Version::Of(sum)) = tree[node] { sum } else { node };
                let counter = match tree[stepped] {
                    Kind::Binary(BinaryOp::Add | BinaryOp::Sub, from, by) if tree.as_const(by).is_some() => from,
                    _ => stepped,
                };
                if let Kind::Local(_, Version::Joined(value)) = tree[counter] {
                    self.found.counters.insert(value);
                }
            }
        }
        if let ([TypeTerm::Var(a), TypeTerm::Var(b)], Width::W64) = (sources, width) {
            self.copies.push((a, b));
        }
        INTEGER
    }

    /// Looks at a 64-bit sum. Gives its value, or with `access` the memory at it.
    fn sum(&mut self, node: NodeId, access: Option<Width>) -> TypeTerm {
        let sum = self.tree.sum(node);
        let (mut added, mut subtracted) = (SmallVec::<[TypeVar; 2]>::new(), SmallVec::<[TypeVar; 2]>::new());
        let (mut scale, mut region) = (0, None);
        for term in &sum.terms {
            let source = match self.tree[term.node] {
                Kind::Address(place, _) if term.scale == 1 && region.is_none() => {
                    region = Some(self.found.region(place));
                    continue;
                }
                Kind::Address(place, Offset(offset)) => {
                    let (base, var) = (self.found.region(place), self.vars().add(Width::W64));
                    self.vars().access(base, offset, Width::W1, 0);
                    self.vars().force(var, Category::Pointer);
                    TypeTerm::Var(var)
                }
                _ => self.value(term.node),
            };
            match (source, term.scale) {
                (TypeTerm::Var(var), 1) => added.push(var),
                (TypeTerm::Var(var), -1) => subtracted.push(var),
                (_, factor) => scale = gcd(scale, factor.unsigned_abs()),
            }
            if let TypeTerm::Var(var) = source {
                self.numbers.extend((term.scale.abs() != 1).then_some(var));
                let is_index = access.is_some()
                    && sum.terms.len() > 1
                    && !matches!(self.tree[term.node], Kind::Local(_, Version::Counter));
                self.vars().vote(var, if is_index { CAST_VOTES } else { -STYLE_VOTES });
            }
        }
        if let (Some(_), [only]) = (access, &sum.terms[..])
            && let Kind::Local(_, Version::Joined(value)) = self.tree[only.node]
        {
            self.followed.insert(value);
        }
        if let Some(region) = region {
            self.numbers.extend(&added);
            let scale = if added.is_empty() && subtracted.is_empty() { scale } else { 1 };
            let field = self.vars().access(region, sum.offset, access.unwrap_or(Width::W1), scale);
            if let Some((width, row)) = access.and_then(|width| Some((width, row_length(self.tree, &sum, width)?))) {
                let (offset, is_indexed) = (sum.offset, true);
                self.vars().add_access(region, Access { offset, width, var: field, count: 0, is_indexed, row });
            }
            return match access {
                Some(_) => TypeTerm::Var(field),
                None if subtracted.is_empty() => POINTER,
                None => UNKNOWN,
            };
        }
        if let (Some(width), &[base], []) = (access, &added[..], &subtracted[..])
            && sum.offset.unsigned_abs() < MAX_OFFSET
        {
            self.vars().suggest(base, Category::Pointer);
            return TypeTerm::Var(self.vars().access(base, sum.offset, width, scale));
        }
        self.found.steps.extend(added.iter().filter(|_| access.is_none() && scale == 0).map(|&base| (node, base)));
        let var = self.vars().add(access.unwrap_or(Width::W64));
        self.found.solver.open_sums.push(SumConstraint { added, subtracted, offset: sum.offset, scale, var, access });
        TypeTerm::Var(var)
    }

    fn call(&mut self, index: usize, width: Width) -> TypeTerm {
        let call = &self.tree.calls[index];
        let mut site = CallSite::default();
        let mut pointers = 0;
        match call.callee {
            Callee::Address(address) if matches!(self.tree[address], Kind::Address(Region::Symbol(_), Offset(0))) => {}
            Callee::Address(address) => {
                if let TypeTerm::Var(var) = self.operand(address, Category::Pointer) {
                    site.callee = Some(var);
                }
            }
            Callee::Intrinsic(Intrinsic::CopyForward(_)) => pointers = 2,
            Callee::Intrinsic(Intrinsic::Allocate | Intrinsic::SystemCall) | Callee::Opaque(_) => {}
            Callee::Intrinsic(Intrinsic::Pin | Intrinsic::Operation(_)) => {}
            Callee::Intrinsic(_) | Callee::Write(_) => pointers = 1,
        }
        let system_call = self.tree.system_call(call);
        let points = |at: usize| Some(system_call?.params().nth(at.checked_sub(1)?)?.is_pointer);
        let helper = if let Callee::Intrinsic(intrinsic) = call.callee { operations::of(intrinsic) } else { None };
        let signature = helper.map(|helper| helper.signature).unwrap_or_default();
        let lanes_in = |types: &[Type], at: usize| types.get(at)?.lanes();
        for (at, &(arg, class)) in call.args.iter().enumerate() {
            let category = match class {
                _ if let Some(lanes) = lanes_in(&signature.params, at) => Category::Vector(lanes),
                Class::Float | Class::Extended => Category::Float,
                Class::Int if at < pointers || points(at) == Some(true) => Category::Pointer,
                Class::Int => Category::Unknown,
            };
            site.args.push(self.operand(arg, category));
        }
        let value = call.value.map(|position| (position, self.vars().add(width)));
        site.results = value.into_iter().chain(call.outputs.iter().map(|&(at, local)| (at, var_of(local)))).collect();
        for &(position, var) in &site.results {
            match (position.class, &call.callee) {
                _ if let Some(lanes) = lanes_in(&signature.results, 0) => {
                    self.vars().suggest(var, Category::Vector(lanes))
                }
                (Class::Float, _) => self.vars().suggest(var, Category::Float),
                (_, Callee::Intrinsic(Intrinsic::VariadicArea)) if !call.args.is_empty() => {}
                (
                    _,
                    Callee::Intrinsic(
                        Intrinsic::Allocate
                        | Intrinsic::VariadicArea
                        | Intrinsic::StackSave
                        | Intrinsic::Catch
                        | Intrinsic::Cleanup,
                    ),
                ) => self.vars().suggest(var, Category::Pointer),
                _ => {}
            }
        }
        self.found.sites[index] = site;
        value.map_or(UNKNOWN, |(_, var)| TypeTerm::Var(var))
    }
}
