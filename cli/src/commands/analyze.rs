//! `minidec analyze`.

use anyhow::Result;
use minidec::analysis::{Available, Cfg, Dominators, FixedBitSet, Liveness, Strategy, solve};
use minidec::ir::{BlockId, Function, VarId};
use serde_json::{Map, Value, json};

use crate::Status;
use crate::input::Input;
use crate::output::{Output, note};

/// Print an analysis of each function as a table, with a row for each block
#[derive(clap::Args)]
#[command(
    mut_arg("file", |file| file.help("An IR file or a binary; `-` for standard input")),
    after_help = "Example:\n  minidec analyze samples/redundancy.ir --show avail"
)]
pub struct Analyze {
    #[command(flatten)]
    input: Input,
    /// The analysis
    #[arg(long)]
    show: Analysis,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Analysis {
    /// The expressions that each block exposes and kills, and those available on entering it
    Avail,
    /// The variables that are live on entering and on leaving each block
    Liveness,
    /// Each block's immediate dominator, and the blocks that it immediately dominates
    Dominators,
}

/// A heading, and a set for each block.
type Column = (&'static str, Vec<Vec<String>>);

impl Analyze {
    pub fn run(&self) -> Result<Status> {
        let mut status = Status::Holds;
        self.input.with_subjects(|subjects| {
            self.output.write(|out| {
                for (index, subject) in subjects.iter().enumerate() {
                    let Ok(function) =
                        subject.function().map_err(|error| note(format_args!("{}: {error}", subject.title())))
                    else {
                        status = Status::Undecided;
                        continue;
                    };
                    let (cfg, labels) = (Cfg::new(&function), function.block_labels());
                    let columns = self.show.columns(&function, &cfg, &labels);
                    if self.output.json {
                        writeln!(out, "{}", subject.record(json!({ "blocks": as_json(&cfg, &labels, &columns) })))?;
                    } else {
                        write!(
                            out,
                            "{}{}\n{}",
                            if index > 0 { "\n" } else { "" },
                            subject.title(),
                            as_table(&cfg, &labels, &columns)
                        )?;
                    }
                }
                Ok(())
            })
        })?;
        Ok(status)
    }
}

impl Analysis {
    fn columns(self, function: &Function, cfg: &Cfg, labels: &[String]) -> Vec<Column> {
        let column = |heading, set: &dyn Fn(BlockId) -> Vec<String>| (heading, function.block_ids().map(set).collect());
        match self {
            Analysis::Avail => {
                let problem = Available::new(function);
                let solution = solve(&problem, cfg, Strategy::Worklist);
                let spellings: Vec<_> =
                    problem.expressions().iter().map(|&id| function.exprs.display(id).to_string()).collect();
                let spell = |set: &FixedBitSet| set.ones().map(|index| spellings[index].clone()).collect();
                vec![
                    column("DEEXPR", &|block| spell(problem.downward_exposed(block))),
                    column("EXPRKILL", &|block| spell(problem.killed(block))),
                    column("AVAIL", &|block| spell(&solution.on_entry[block.index()])),
                ]
            }
            Analysis::Liveness => {
                let problem = Liveness::new(function);
                let mut solution = solve(&problem, cfg, Strategy::Worklist);
                for block in function.block_ids() {
                    solution.on_exit[block.index()].extend(problem.read_by_phis(block).iter().map(|var| var.index()));
                }
                let spell =
                    |set: &FixedBitSet| set.ones().map(|index| function.exprs.var_name(VarId::new(index))).collect();
                vec![
                    column("LIVEIN", &|block| spell(&solution.on_entry[block.index()])),
                    column("LIVEOUT", &|block| spell(&solution.on_exit[block.index()])),
                ]
            }
            Analysis::Dominators => {
                let tree = Dominators::new(cfg);
                let spell = |blocks: &[BlockId]| blocks.iter().map(|block| labels[block.index()].clone()).collect();
                vec![
                    column("IDOM", &|block| spell(tree.parent(block).as_slice())),
                    column("CHILDREN", &|block| spell(tree.children(block))),
                ]
            }
        }
    }
}

fn as_json(cfg: &Cfg, labels: &[String], columns: &[Column]) -> Vec<Value> {
    let row = |(index, label): (usize, &String)| {
        let known = [
            ("block".to_owned(), json!(label)),
            ("reachable".to_owned(), json!(cfg.is_reachable(BlockId::new(index)))),
        ];
        let sets = columns.iter().map(|(heading, sets)| (heading.to_lowercase(), json!(sets[index])));
        known.into_iter().chain(sets).collect::<Map<_, _>>().into()
    };
    labels.iter().enumerate().map(row).collect()
}

fn as_table(cfg: &Cfg, labels: &[String], columns: &[Column]) -> String {
    let mut rows = vec![
        std::iter::once("block")
            .chain(columns.iter().map(|(heading, _)| *heading))
            .map(String::from)
            .collect::<Vec<_>>(),
    ];
    for (index, label) in labels.iter().enumerate() {
        let label = label.clone() + if cfg.is_reachable(BlockId::new(index)) { "" } else { " (unreachable)" };
        rows.push(
            std::iter::once(label)
                .chain(columns.iter().map(|(_, sets)| format!("{{{}}}", sets[index].join(", "))))
                .collect(),
        );
    }
    // One long set does not stretch every row.
    let widths: Vec<_> =
        (0..=columns.len()).map(|at| rows.iter().map(|row| row[at].len().min(60)).max().unwrap_or(0)).collect();
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
