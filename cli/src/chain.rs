//! The chain of proofs from a function's instructions to its C: recovery, the passes, and printing.

use std::collections::BTreeSet;

use minidec::c::Hints;
use minidec::ir::Function;
use minidec::passes::Options;
use minidec::recover::Lifted;
use minidec::{Program, Routine};
use minidec_verify::c::{self, File, Linkage};
use minidec_verify::checker::prove_all_passes;
use minidec_verify::prover::Verdict;
use minidec_verify::recovery;
use serde_json::{Map, Value, json};

use crate::Status;
use crate::output::counted;
use crate::proofs::{Tally, status};

const LINKS: [&str; 3] = ["recovery", "passes", "c"];

/// A few words for each assumption of `docs/checking.md`, from the first.
const ASSUMPTIONS: [&str; 12] = [
    "callees keep the convention",
    "no stray pointer into the frame",
    "no unseen result",
    "unset values decide nothing",
    "constants stay constant",
    "the impossible does not happen",
    "default modes at entry",
    "plain accesses are not shared",
    "pointers hold addresses",
    "counters stay below 2^62",
    "any NaN will do",
    "equal literals are one",
];

/// What a proof rests on.
#[derive(Clone, Default)]
pub struct Grounds {
    assumptions: BTreeSet<u8>,
    /// The helpers whose bodies are only tested.
    helpers: Vec<String>,
}

pub struct Link {
    pub verdict: Verdict<String>,
    pub grounds: Grounds,
}

pub struct Proof {
    /// In the order of [`LINKS`]. The last is missing where the chain ends at the IR.
    links: Vec<Link>,
    /// The pass that was refuted or left undecided.
    pass: Option<&'static str>,
    stages: usize,
}

fn described(verdict: Verdict<impl ToString>) -> Verdict<String> {
    match verdict {
        Verdict::Proved => Verdict::Proved,
        Verdict::Refuted(witness) => Verdict::Refuted(witness.to_string()),
        Verdict::Undecided(reason) => Verdict::Undecided(reason),
    }
}

impl Grounds {
    pub fn line(&self) -> Option<(&'static str, String)> {
        let named =
            self.assumptions.iter().map(|&number| format!("{} ({number})", ASSUMPTIONS[usize::from(number) - 1]));
        let parts: Vec<_> = named.chain(self.helpers.iter().map(|helper| format!("{helper} is right"))).collect();
        (!parts.is_empty()).then(|| ("assuming", parts.join(", ")))
    }
}

impl Link {
    pub fn recovery(routine: Routine, lifted: &Lifted) -> Link {
        let recovery::Proof { verdict, assumptions, .. } = recovery::prove(routine, lifted);
        Link { verdict, grounds: Grounds { assumptions, helpers: Vec::new() } }
    }

    /// `ir` is the function as it is prepared for C.
    pub fn c(program: &Program, routine: Routine, ir: &Function, file: &File, hints: &Hints) -> Link {
        let c::Proof { verdict, assumptions, helpers } =
            c::prove(file, hints, ir, &Linkage::new(Some(routine.unit())).within(program));
        Link {
            verdict: described(verdict),
            grounds: Grounds { assumptions: assumptions.iter().map(|it| it.number()).collect(), helpers },
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match &self.verdict {
            Verdict::Proved => None,
            Verdict::Refuted(reason) | Verdict::Undecided(reason) => Some(reason),
        }
    }
}

impl Proof {
    pub fn of(program: &Program, routine: Routine, options: &Options, c: Option<(&File, &Hints)>) -> Proof {
        let lifted = match routine.lift() {
            Ok(lifted) => lifted,
            Err(error) => return Proof::undecided(&error.to_string()),
        };
        let (recovery, mut function) = (Link::recovery(routine, &lifted), lifted.function);
        let chain = prove_all_passes(&mut function, options);
        let (pass, verdict) = chain.gap.unzip();
        let passes = Link { verdict: verdict.map_or(Verdict::Proved, described), grounds: Grounds::default() };
        let printing = c.map(|(file, hints)| Link::c(program, routine, &function, file, hints));
        Proof { links: [recovery, passes].into_iter().chain(printing).collect(), pass, stages: chain.stages }
    }

    pub fn undecided(reason: &str) -> Proof {
        let link = |_| Link { verdict: Verdict::Undecided(reason.into()), grounds: Grounds::default() };
        Proof { links: LINKS.map(link).into(), pass: None, stages: 0 }
    }

    fn named_links(&self) -> impl DoubleEndedIterator<Item = (&'static str, &Link)> {
        LINKS.into_iter().zip(&self.links)
    }

    /// The first link that is refuted, or else the first that is undecided.
    fn weakest(&self) -> (&'static str, &Link) {
        self.named_links().rev().max_by_key(|(_, link)| status(&link.verdict)).expect("a chain has links")
    }

    pub fn status(&self) -> Status {
        status(&self.weakest().1.verdict)
    }

    fn grounds(&self) -> Grounds {
        let all = || self.links.iter().map(|link| link.grounds.clone());
        Grounds {
            assumptions: all().flat_map(|it| it.assumptions).collect(),
            helpers: all().flat_map(|it| it.helpers).collect(),
        }
    }

    pub fn as_json(&self) -> Value {
        let ((name, weakest), Grounds { assumptions, helpers }) = (self.weakest(), self.grounds());
        let links: Map<_, _> =
            self.named_links().map(|(name, link)| (name.into(), link.verdict.word().into())).collect();
        let reasons: Map<_, _> =
            self.named_links().filter_map(|(name, link)| Some((name.into(), link.reason()?.into()))).collect();
        json!({
            "verdict": weakest.verdict.word(),
            "links": links,
            "link": weakest.reason().map(|_| name),
            "reason": weakest.reason(),
            "reasons": reasons,
            "stages": self.stages,
            "pass": self.pass,
            "assumptions": assumptions,
            "helpers": helpers,
        })
    }

    /// The lines to go under a function's verdict, each with its label. Only a whole chain has the label `proved`.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let titles = ["recovery".into(), counted(self.stages, "stage"), "the C".into()];
        let mut lines = Vec::new();
        for ((name, link), title) in self.named_links().zip(&titles) {
            let title = self.pass.filter(|_| name == "passes").unwrap_or(title);
            lines.extend(link.reason().map(|reason| (link.verdict.word(), format!("{title}: {reason}"))));
        }
        let proved: Vec<_> =
            self.links.iter().zip(titles).filter(|it| it.0.verdict.is_proved()).map(|it| it.1).collect();
        if let [first @ .., last] = &proved[..] {
            let list = if first.is_empty() { last.clone() } else { format!("{} and {last}", first.join(", ")) };
            lines.push((if lines.is_empty() { "proved" } else { "holds" }, format!("{list}, for all inputs")));
        }
        lines.into_iter().chain(self.grounds().line()).collect()
    }
}

/// Counts the verdicts of each link, and of whole chains.
#[derive(Default)]
pub struct Tallies {
    links: Vec<Tally>,
    whole: Tally,
}

impl Tallies {
    pub fn add(&mut self, proof: &Proof) {
        self.links.resize_with(self.links.len().max(proof.links.len()), Tally::default);
        self.links.iter_mut().zip(&proof.links).for_each(|(tally, link)| tally.add(&link.verdict));
        self.whole.add(&proof.weakest().1.verdict);
    }

    /// Prints the counts, and gives the worst status.
    pub fn conclude(&self) -> Status {
        self.links.iter().zip(LINKS).for_each(|(tally, name)| _ = tally.conclude(name));
        self.whole.conclude("whole chain")
    }
}
