//! Names for locals from what they do: count a loop's rounds, hold a library function's result, or be its argument.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::calls::CallGraph;
use crate::c::draft::Draft;
use crate::c::tree::{Kind, LocalId, NodeId, Stmt, Tree};
use crate::ir::{BinaryOp, Class};

/// The usual name for the result of each of these functions.
const RESULTS: [(&str, &[&str]); 9] = [
    ("length", &["strlen", "strnlen", "wcslen", "strspn", "strcspn"]),
    ("fd", &["open", "open64", "openat", "openat64", "creat", "socket", "accept", "dup", "fileno", "mkstemp"]),
    ("stream", &["fopen", "fopen64", "fdopen", "freopen", "popen", "tmpfile"]),
    ("count", &["read", "write", "pread", "pwrite", "recv", "send", "fread", "fwrite"]),
    ("ch", &["getc", "fgetc", "getchar", "getc_unlocked"]),
    ("option", &["getopt", "getopt_long"]),
    ("pid", &["fork", "getpid", "waitpid", "wait"]),
    ("directory", &["opendir", "fdopendir"]),
    ("entry", &["readdir", "readdir64"]),
];
/// The counters of nested loops.
const COUNTERS: [&str; 3] = ["i", "j", "k"];
/// A shorter name of a parameter says no more than a number.
const MIN_TELLING: usize = 2;

pub fn of_locals(draft: &Draft, calls: &CallGraph, index: usize) -> FxHashMap<LocalId, Arc<str>> {
    let (tree, mut roles) = (&draft.tree, FxHashMap::default());
    let entry = |call: usize| Some(&calls.entries[calls.callees[index][call]?]).filter(|entry| entry.library.is_some());
    counters(tree, &draft.body, 0, &mut roles);
    if (0..tree.calls.len()).all(|call| entry(call).is_none()) {
        return roles;
    }
    for node in tree.nodes() {
        if let Kind::Assign(local, value) = tree[node]
            && let Kind::Call(call) = tree[value]
            && let Some(name) = entry(call as usize).and_then(|entry| entry.identity.name.split('@').next())
            && let Some((role, _)) = RESULTS.iter().find(|(_, functions)| functions.contains(&name))
        {
            roles.entry(local).or_insert_with(|| Arc::from(*role));
        }
    }
    for (at, call) in tree.calls.iter().enumerate() {
        let parameters =
            entry(at).and_then(|entry| entry.library.as_ref()).into_iter().flat_map(|it| &it.function.parameters);
        for (&(arg, _), parameter) in call.args.iter().take_while(|arg| arg.1 == Class::Int).zip(parameters) {
            if let (Kind::Local(local, _), Some(name)) = (tree[arg], &parameter.name)
                && name.trim_end_matches(|c: char| c.is_ascii_digit()).len() >= MIN_TELLING
            {
                roles
                    .entry(local)
                    .or_insert_with(|| name.rsplit_once("_format").map_or_else(|| name.clone(), |_| "format".into()));
            }
        }
    }
    roles
}

/// Names each local that a `for` starts from a constant and steps by one.
fn counters(tree: &Tree, stmts: &[Stmt], depth: usize, roles: &mut FxHashMap<LocalId, Arc<str>>) {
    for stmt in stmts {
        match stmt {
            Stmt::If(_, then, otherwise) => {
                [then, otherwise].into_iter().for_each(|arm| counters(tree, arm, depth, roles))
            }
            Stmt::Switch(_, cases) => cases.iter().for_each(|case| counters(tree, &case.body, depth, roles)),
            Stmt::Loop(looped) => {
                let is_step = |local, step: NodeId| match tree[step] {
                    Kind::Assign(own, sum) if let Kind::Binary(BinaryOp::Add, _, by) = tree[sum] => {
                        own == local && tree.as_const(by) == Some(1)
                    }
                    _ => false,
                };
                let counter = looped.init.and_then(|init| match tree[init] {
                    Kind::Assign(local, start) => tree.as_const(start).map(|_| local),
                    _ => None,
                });
                let counter = counter.filter(|&local| looped.step.iter().any(|&step| is_step(local, step)));
                roles.extend(counter.zip(COUNTERS.get(depth).map(|&name| Arc::from(name))));
                counters(tree, &looped.body, depth + usize::from(counter.is_some()), roles);
            }
            _ => {}
        }
    }
}
