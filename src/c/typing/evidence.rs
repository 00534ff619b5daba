//! Gathers what one function shows about its types.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::cells::{Cell, Cells, Nature, Source, gcd};
use super::sums::{MAX_OFFSET, SumUse};
use crate::c::tree::{Callee, Kind, LocalId, NodeId, Offset, Position, Region, Stmt, Tree, Version, for_each_root};
use crate::ir::{BinaryOp, Class, Intrinsic, SymbolKind, UnaryOp, Width};

/// Votes for a use that needs a cast unless the type has its signedness.
const CAST: i32 = 4;
/// Votes for a use that merely reads better.
const TASTE: i32 = 1;

const UNKNOWN: Source = Source::Known(Nature::Unknown);
const INTEGER: Source = Source::Known(Nature::Integer);
const FLOAT: Source = Source::Known(Nature::Float);
const POINTER: Source = Source::Known(Nature::Pointer);

/// The types at a call.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub callee: Option<Cell>,
    pub args: SmallVec<[Source; 6]>,
    pub results: SmallVec<[(Position, Cell); 1]>,
}

/// The cells of a function. The first are its locals, in order.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub cells: Cells,
    pub results: Vec<Cell>,
    /// Cells that point to the frame and to each symbol.
    pub regions: Vec<Cell>,
    /// One for each call.
    pub sites: Vec<Site>,
    /// For each local, whether it may hold the distance between two different objects.
    pub is_distance: Vec<bool>,
    /// The sums that are tested for wrapping or for zero, neither of which C expects of a pointer's.
    pub may_wrap: FxHashSet<NodeId>,
    /// The regions that are stored to by name.
    pub written: FxHashSet<Region>,
}

struct Gatherer<'a> {
    tree: &'a Tree,
    found: Evidence,
    copies: Vec<(Cell, Cell)>,
    /// Cells that are used as numbers, as a pointer sometimes is.
    numbers: Vec<Cell>,
    /// The sums that are assigned to each local.
    updates: Vec<(LocalId, NodeId)>,
    /// The values that are compared with a constant where paths join, and those of them that are read through.
    tested: FxHashSet<(LocalId, u32)>,
    followed: FxHashSet<u32>,
}

impl Evidence {
    pub fn gather(tree: &Tree, stmts: &[Stmt]) -> Evidence {
        let mut cells = Cells::default();
        tree.locals.iter().for_each(|&width| _ = cells.add(width));
        let results: Vec<_> = tree.results.iter().map(|slot| cells.add(slot.width)).collect();
        let regions = (0..=tree.symbols.len()).map(|_| cells.add(Width::W64)).collect();
        let passed = tree.params.iter().map(|param| (cell_of(param.local), param.class));
        for (cell, class) in passed.chain(results.iter().zip(&tree.results).map(|(&cell, slot)| (cell, slot.class))) {
            if class == Class::Float {
                cells.suggest(cell, Nature::Float);
            }
        }
        let sites = vec![Site::default(); tree.calls.len()];
        let found = Evidence { cells, results, regions, sites, ..Evidence::default() };
        let mut gatherer = Gatherer {
            tree,
            found,
            copies: Vec::new(),
            numbers: Vec::new(),
            updates: Vec::new(),
            tested: FxHashSet::default(),
            followed: FxHashSet::default(),
        };
        for_each_root(stmts, &mut |root| _ = gatherer.value(root));

        let Gatherer { mut found, copies, numbers, updates, tested, followed, .. } = gatherer;
        // What is never read through may be a counter that only shares its type, or its local, with a pointer.
        let tested_locals: FxHashSet<_> = tested.iter().map(|&(local, _)| local).collect();
        let is_counter = |kind| matches!(kind, Kind::Local(local, Version::Joined(value)) if tested.contains(&(local, value)) && !followed.contains(&value));
        let counts = |&(local, sum): &(LocalId, NodeId)| {
            tested_locals.contains(&local)
                && (!found.cells.has_accesses(cell_of(local)) || tree.count(sum, is_counter) > 0)
        };
        found.may_wrap.extend(updates.into_iter().filter(counts).map(|(_, sum)| sum));
        let crossings = found.crossings(&copies, tree.locals.len());
        for &(to, from) in &copies {
            match (crossings.contains(&to), crossings.contains(&from)) {
                (false, false) => found.cells.join(to, from, true),
                (true, _) => found.cells.loose_copies.push((to, from)),
                (false, true) => found.cells.loose_copies.push((from, to)),
            }
        }
        numbers.iter().for_each(|&cell| found.cells.suggest(cell, Nature::Integer));
        let sums = found.cells.open_sums.iter().filter(|sum| sum.access.is_none());
        let sums =
            if sums.clone().any(|sum| !sum.subtracted.is_empty()) { sums.cloned().collect() } else { Vec::new() };
        found.cells.solve_sums();
        found.is_distance = distances(&mut found.cells, &sums, &copies, tree.locals.len());
        found
    }

    /// The results and the frame slots that take their words from several locals. Unrelated values meet in such a one: a
    /// slot is used again, and a function without a result leaves something in the register all the same.
    fn crossings(&mut self, copies: &[(Cell, Cell)], locals: usize) -> FxHashSet<Cell> {
        let frame = self.region(Region::Frame);
        let slots = if self.cells.has_accesses(frame) { &self.cells.shape(frame).accesses[..] } else { &[] };
        let mut sources: FxHashMap<_, _> =
            slots.iter().map(|slot| slot.cell).chain(self.results.iter().copied()).map(|cell| (cell, None)).collect();
        let mut crossings = FxHashSet::default();
        for &(to, from) in copies.iter().filter(|(to, from)| {
            self.cells.width(*to) == Width::W64 && (from.index() < locals || self.results.contains(to))
        }) {
            crossings.extend(sources.get_mut(&to).filter(|first| first.is_some_and(|first| first != from)).map(|_| to));
            sources.entry(to).and_modify(|first| *first = first.or(Some(from)));
        }
        crossings
    }

    pub fn region(&self, region: Region) -> Cell {
        match region {
            Region::Frame => self.regions[0],
            Region::Symbol(symbol) => self.regions[symbol as usize + 1],
        }
    }
}

fn cell_of(local: LocalId) -> Cell {
    Cell::new(local.index())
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

/// Compilers walk two arrays with one pointer and the distance between them. C must add such a distance as an integer,
/// or the sum would count as a pointer into the first array.
fn distances(cells: &mut Cells, sums: &[SumUse], copies: &[(Cell, Cell)], locals: usize) -> Vec<bool> {
    let mut found = FxHashSet::default();
    for sum in sums {
        for &start in &sum.subtracted {
            let class = cells.leader(start);
            if cells.nature(start) == Nature::Pointer && sum.added.iter().all(|&end| cells.leader(end) != class) {
                found.insert(sum.cell);
            }
        }
    }
    for _ in 0..if found.is_empty() { 0 } else { 4 } {
        let terms = sums.iter().flat_map(|sum| sum.added.iter().chain(&sum.subtracted).map(|&term| (sum.cell, term)));
        for (to, from) in copies.iter().copied().chain(terms) {
            if found.contains(&from) && cells.nature(to) != Nature::Pointer {
                found.insert(to);
            }
        }
    }
    (0..locals).map(|local| found.contains(&Cell::new(local))).collect()
}

impl Gatherer<'_> {
    fn cells(&mut self) -> &mut Cells {
        &mut self.found.cells
    }

    fn copy(&mut self, to: Cell, value: NodeId) {
        match (self.value(value), self.tree.as_const(value)) {
            (_, Some(0)) => {}
            (_, Some(pattern)) => {
                let width = self.tree.width(value);
                self.cells()
                    .vote(to, if (-4096..0).contains(&width.signed(pattern)) && width > Width::W8 { TASTE } else { 0 });
            }
            (Source::Cell(from), _) => self.copies.push((to, from)),
            (Source::Known(Nature::Integer), _) => {
                self.cells().insist(to, Nature::Integer);
                let is_signed = looks_signed(self.tree, value);
                self.cells().vote(to, if is_signed { TASTE } else { 0 });
            }
            (Source::Known(nature), _) => self.cells().suggest(to, nature),
        }
    }

    /// Looks at an operand of an integer operator.
    fn number(&mut self, node: NodeId, votes: i32) {
        if let Source::Cell(cell) = self.value(node) {
            self.numbers.push(cell);
            self.cells().vote(cell, votes);
        }
    }

    fn operand(&mut self, node: NodeId, nature: Nature) -> Source {
        let source = self.value(node);
        if let Source::Cell(cell) = source {
            self.cells().suggest(cell, nature);
        }
        source
    }

    fn value(&mut self, node: NodeId) -> Source {
        let (tree, width) = (self.tree, self.tree.width(node));
        match tree[node] {
            Kind::Const(_) if tree.as_const(node) != Some(0) => INTEGER,
            Kind::Const(_) | Kind::Trap | Kind::Unreachable => UNKNOWN,
            Kind::Local(local, version) => {
                self.numbers.extend((version == Version::Counter).then_some(cell_of(local)));
                Source::Cell(cell_of(local))
            }
            Kind::Address(Region::Symbol(symbol), _)
                if matches!(tree.symbols[symbol as usize].kind, SymbolKind::String(_)) =>
            {
                self.sum(node, None);
                let text = self.cells().add(width);
                self.cells().insist(text, Nature::Pointer);
                let letter = self.cells().access(text, 0, Width::W8, 1);
                self.cells().vote(letter, TASTE);
                Source::Cell(text)
            }
            Kind::Address(..) => self.sum(node, None),
            Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if width == Width::W64 => self.sum(node, None),
            Kind::Load { address, .. } => self.sum(address, Some(width)),
            Kind::Unary(op, a) => self.unary(op, a),
            Kind::Binary(op, a, b) => self.binary(op, a, b),
            Kind::Select(condition, a, b) => {
                self.value(condition);
                let cell = self.cells().add(width);
                [a, b].into_iter().for_each(|arm| self.copy(cell, arm));
                Source::Cell(cell)
            }
            Kind::Call(call) => self.call(call as usize, width),
            Kind::Assign(local, value) => {
                self.copy(cell_of(local), value);
                self.updates
                    .extend((width == Width::W64 && matches!(tree[value], Kind::Binary(..))).then_some((local, value)));
                Source::Cell(cell_of(local))
            }
            Kind::Store(address, value) => {
                if let Kind::Address(region @ Region::Symbol(_), _) = tree[address] {
                    self.found.written.insert(region);
                }
                match self.sum(address, Some(width)) {
                    Source::Cell(field) => self.copy(field, value),
                    Source::Known(_) => drop(self.value(value)),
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

    fn unary(&mut self, op: UnaryOp, a: NodeId) -> Source {
        use UnaryOp::*;
        match op {
            Not | Trunc | ByteSwap | Cond(_) | LaneSigns(_) => drop(self.value(a)),
            Neg => self.number(a, -CAST / 2),
            // Pointers are put into vectors too.
            Zext if self.tree.width(a) == Width::W64 => drop(self.value(a)),
            Zext => self.number(a, -CAST),
            Popcount | LeadingZeros | TrailingZeros => self.number(a, 0),
            Abs => self.number(a, TASTE),
            Sext | IntToFloat => self.number(a, CAST),
            FloatSqrt | FloatRound(_) | FloatResize | FloatToInt => drop(self.operand(a, Nature::Float)),
        }
        match op {
            FloatSqrt | FloatRound(_) | FloatResize | IntToFloat => FLOAT,
            // The low half of a vector may be anything.
            Trunc => UNKNOWN,
            _ => INTEGER,
        }
    }

    fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> Source {
        use BinaryOp::*;
        let (width, constant) = (self.tree.width(a), self.tree.as_const(b));
        let votes = match op {
            Eq | Ne | LtU | LeU => return self.comparison(op, a, b),
            Float(_) | FloatEq | FloatLt | FloatLe | FloatUnordered | FloatFlags => {
                [a, b].into_iter().for_each(|operand| _ = self.operand(operand, Nature::Float));
                return if matches!(op, Float(_)) { FLOAT } else { INTEGER };
            }
            // Negation and absolute value keep the type, and so does aligning a pointer.
            Xor if constant == Some(width.sign_bit()) => return self.value(a),
            And if constant == Some(width.sign_bit() - 1) => return self.value(a),
            And | Or | Xor | Lanes(..) | MinU | MaxU => {
                [a, b].into_iter().for_each(|operand| _ = self.value(operand));
                let is_small = op == And && constant.is_some_and(|mask| mask < width.sign_bit());
                return if is_small { INTEGER } else { UNKNOWN };
            }
            Shl | ShrU | ShrS => {
                self.number(a, if op == ShrS { CAST } else { -CAST });
                self.number(b, 0);
                return INTEGER;
            }
            Add | Sub | Mul if width >= Width::W32 => -TASTE * if constant.is_some() { 1 } else { 2 },
            DivS | RemS | WideDivS | WideRemS | LtS | LeS => CAST,
            DivU | RemU | WideDivU | WideRemU => -CAST / 2,
            MinS | MaxS => TASTE,
            _ => 0,
        };
        [a, b].into_iter().for_each(|operand| self.number(operand, votes));
        INTEGER
    }

    fn comparison(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> Source {
        let (tree, width) = (self.tree, self.tree.width(a));
        let is_ordered = matches!(op, BinaryOp::LtU | BinaryOp::LeU);
        let sources = [self.value(a), self.value(b)];
        for (node, other, source, other_source) in [(a, b, sources[0], sources[1]), (b, a, sources[1], sources[0])] {
            let Source::Cell(cell) = source else { continue };
            let is_negative = tree.as_const(other).is_some_and(|pattern| (-4096..0).contains(&width.signed(pattern)));
            self.cells()
                .vote(cell, if is_ordered { -CAST / 2 } else { i32::from(is_negative && width > Width::W8) * TASTE });
            self.numbers.extend((other_source == INTEGER).then_some(cell));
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
        }
        if let ([Source::Cell(a), Source::Cell(b)], Width::W64) = (sources, width) {
            self.copies.push((a, b));
        }
        INTEGER
    }

    /// Looks at a 64-bit sum. Gives its value, or with `access` the memory at it.
    fn sum(&mut self, node: NodeId, access: Option<Width>) -> Source {
        let sum = self.tree.sum(node);
        let (mut added, mut subtracted) = (SmallVec::<[Cell; 2]>::new(), SmallVec::<[Cell; 2]>::new());
        let (mut scale, mut region) = (0, None);
        for term in &sum.terms {
            let source = match self.tree[term.node] {
                Kind::Address(place, _) if term.scale == 1 && region.is_none() => {
                    region = Some(self.found.region(place));
                    continue;
                }
                Kind::Address(place, Offset(offset)) => {
                    let (base, cell) = (self.found.region(place), self.cells().add(Width::W64));
                    self.cells().access(base, offset, Width::W1, 0);
                    self.cells().insist(cell, Nature::Pointer);
                    Source::Cell(cell)
                }
                _ => self.value(term.node),
            };
            match (source, term.scale) {
                (Source::Cell(cell), 1) => added.push(cell),
                (Source::Cell(cell), -1) => subtracted.push(cell),
                (_, factor) => scale = gcd(scale, factor.unsigned_abs()),
            }
            if let Source::Cell(cell) = source {
                self.numbers.extend((term.scale.abs() != 1).then_some(cell));
                let is_index = access.is_some()
                    && sum.terms.len() > 1
                    && !matches!(self.tree[term.node], Kind::Local(_, Version::Counter));
                self.cells().vote(cell, if is_index { CAST } else { -TASTE });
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
            let field = self.cells().access(region, sum.offset, access.unwrap_or(Width::W1), scale);
            return match access {
                Some(_) => Source::Cell(field),
                None if subtracted.is_empty() => POINTER,
                None => UNKNOWN,
            };
        }
        if let (Some(width), &[base], []) = (access, &added[..], &subtracted[..])
            && sum.offset.unsigned_abs() < MAX_OFFSET
        {
            self.cells().suggest(base, Nature::Pointer);
            return Source::Cell(self.cells().access(base, sum.offset, width, scale));
        }
        let cell = self.cells().add(access.unwrap_or(Width::W64));
        self.cells().open_sums.push(SumUse { added, subtracted, offset: sum.offset, scale, cell, access });
        Source::Cell(cell)
    }

    fn call(&mut self, index: usize, width: Width) -> Source {
        let call = &self.tree.calls[index];
        let mut site = Site::default();
        let mut pointers = 0;
        match call.callee {
            Callee::Address(address) if matches!(self.tree[address], Kind::Address(Region::Symbol(_), Offset(0))) => {}
            Callee::Address(address) => {
                if let Source::Cell(cell) = self.operand(address, Nature::Pointer) {
                    site.callee = Some(cell);
                }
            }
            Callee::Intrinsic(Intrinsic::CopyForward(_)) => pointers = 2,
            Callee::Intrinsic(Intrinsic::Allocate) | Callee::Opaque(_) => {}
            Callee::Intrinsic(_) => pointers = 1,
        }
        for (at, &(arg, class)) in call.args.iter().enumerate() {
            let nature = match class {
                Class::Float => Nature::Float,
                Class::Int if at < pointers => Nature::Pointer,
                Class::Int => Nature::Unknown,
            };
            site.args.push(self.operand(arg, nature));
        }
        let value = call.value.map(|position| (position, self.cells().add(width)));
        site.results = value.into_iter().chain(call.outputs.iter().map(|&(at, local)| (at, cell_of(local)))).collect();
        for &(position, cell) in &site.results {
            match (position.class, &call.callee) {
                (Class::Float, _) => self.cells().suggest(cell, Nature::Float),
                (_, Callee::Intrinsic(Intrinsic::Allocate | Intrinsic::VariadicArea)) => {
                    self.cells().suggest(cell, Nature::Pointer)
                }
                _ => {}
            }
        }
        self.found.sites[index] = site;
        value.map_or(UNKNOWN, |(_, cell)| Source::Cell(cell))
    }
}
