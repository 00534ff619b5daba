//! A data-flow problem of your own: which blocks are entered only after some call has run?

use minidec::analysis::{Cfg, Direction, Problem, Strategy, solve};
use minidec::ir::{BlockId, Function, ParseError, StmtKind};

const SOURCE: &str = "
function guarded(locked:1, again:1) {
  symbol @lock = function 0x1000
entry:
  if locked goto take else leave
take:
  call @lock()
  goto work
work:
  if again goto work else leave
leave:
  return
}";

struct CalledOnEveryPath<'a>(&'a Function);

impl Problem for CalledOnEveryPath<'_> {
    type Fact = bool;

    const DIRECTION: Direction = Direction::Forward;

    fn top(&self) -> bool {
        true
    }

    fn boundary(&self) -> bool {
        false
    }

    fn meet(&self, called: &mut bool, other: &bool) {
        *called &= other;
    }

    fn transfer(&self, block: BlockId, called: &mut bool) {
        *called |= self.0[block].stmts.iter().any(|stmt| matches!(stmt.kind, StmtKind::Call(_)));
    }
}

fn main() -> Result<(), ParseError> {
    let function: Function = SOURCE.parse()?;
    let solution = solve(&CalledOnEveryPath(&function), &Cfg::new(&function), Strategy::RoundRobin);
    for (label, called) in function.block_labels().iter().zip(&solution.on_entry) {
        println!("{label}: {called}");
    }
    println!("settled in {} sweeps", solution.sweeps);
    assert_eq!(solution.on_entry, [false, false, true, false]);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
