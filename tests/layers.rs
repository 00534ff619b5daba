//! No two files of `src/` import each other, directly or through others.
//!
//! A file imports the file that defines each item it names by a path, in a `use` or elsewhere, with re-exports followed
//! to the definition. A loop that stays inside one module and goes through that module's own file does not count.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::{Item, UseTree};

/// The names of the modules from the crate's root down.
type ModulePath = Vec<String>;

type Graph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

#[derive(Default)]
struct Module {
    /// What each `use` at the top of the file binds, and the modules whose names it takes with `*`.
    imports: BTreeMap<String, Vec<String>>,
    globs: Vec<Vec<String>>,
    /// The paths in any `use` of the file, and those elsewhere, down to single names.
    used: BTreeSet<Vec<String>>,
    paths: BTreeSet<Vec<String>>,
    defined: BTreeSet<String>,
}

impl Module {
    fn parse(text: &str) -> Module {
        let mut module = Module::default();
        for item in syn::parse_file(text).unwrap().items {
            let name = match item {
                Item::Use(item) => {
                    for (path, name) in flatten(&item.tree, &[]) {
                        match name {
                            Some(name) => _ = module.imports.insert(name, path),
                            None => module.globs.push(path),
                        }
                    }
                    continue;
                }
                Item::Const(item) => item.ident,
                Item::Enum(item) => item.ident,
                Item::Fn(item) => item.sig.ident,
                Item::Static(item) => item.ident,
                Item::Struct(item) => item.ident,
                Item::Trait(item) => item.ident,
                Item::Type(item) => item.ident,
                _ => continue,
            };
            module.defined.insert(name.to_string());
        }
        module.scan(text.parse().unwrap());
        module
    }

    /// Reads tokens and not the syntax tree, so that paths inside macros count.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut tokens, mut path, mut colons) = (tokens.into_iter().peekable(), Vec::new(), 0);
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => colons += 1,
                TokenTree::Ident(name) if name == "use" && matches!(tokens.peek(), Some(TokenTree::Ident(_))) => {
                    let is_end = |token: &TokenTree| matches!(token, TokenTree::Punct(end) if end.as_char() == ';');
                    let tree = syn::parse2(tokens.by_ref().take_while(|token| !is_end(token)).collect()).unwrap();
                    self.used.extend(flatten(&tree, &[]).into_iter().map(|(path, _)| path));
                }
                // The scope of a `pub(in path)` is no import.
                TokenTree::Ident(name) if name == "pub" => {
                    _ = tokens.next_if(|next| matches!(next, TokenTree::Group(_)))
                }
                TokenTree::Ident(name) => {
                    if std::mem::take(&mut colons) != 2 {
                        self.end(&mut path);
                    }
                    path.push(name.to_string());
                }
                other => {
                    self.end(&mut path);
                    colons = 0;
                    if let TokenTree::Group(group) = other {
                        self.scan(group.stream());
                    }
                }
            }
        }
        self.end(&mut path);
    }

    fn end(&mut self, path: &mut Vec<String>) {
        self.paths.extend(Some(std::mem::take(path)).filter(|path| !path.is_empty()));
    }
}

/// Each path of a `use`, with the name that it binds unless it ends in `*`.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(Vec<String>, Option<String>)> {
    let with = |name: &syn::Ident| match name.to_string() {
        name if name == "self" && !prefix.is_empty() => prefix.to_vec(),
        name => [prefix, &[name]].concat(),
    };
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(name) => vec![(with(&name.ident), with(&name.ident).pop())],
        UseTree::Rename(rename) => vec![(with(&rename.ident), Some(rename.rename.to_string()))],
        UseTree::Glob(_) => vec![(prefix.to_vec(), None)],
        UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, prefix)).collect(),
    }
}

struct Crate(BTreeMap<ModulePath, Module>);

/// What a path names: a module, or an item that the module defines.
enum Named {
    Module(ModulePath),
    Item(ModulePath),
}

impl Crate {
    fn new<'a>(files: impl IntoIterator<Item = (&'a Path, &'a str)>) -> Crate {
        let module = |(file, text): (&Path, &str)| {
            let path = file.with_extension("");
            let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
            (names.filter(|name| name != "mod" && name != "lib").collect(), Module::parse(text))
        };
        Crate(files.into_iter().map(module).collect())
    }

    /// `None` for another crate's items, and for local names. A function may have the name of a module, so the caller
    /// says which the path's last name would be.
    fn resolve(&self, from: &[String], path: &[String], prefers_module: bool) -> Option<Named> {
        let mut at = from.to_vec();
        for (position, name) in path.iter().enumerate() {
            let (module, child) = (&self.0[&at], [&at[..], std::slice::from_ref(name)].concat());
            let prefers_module = prefers_module || position + 1 < path.len();
            let named = match (name.as_str(), module.imports.get(name)) {
                ("crate", _) => Named::Module(Vec::new()),
                ("self", _) => continue,
                ("super", _) => Named::Module(at.split_last()?.1.to_vec()),
                (_, import) if self.0.contains_key(&child) && (prefers_module || import.is_none()) => {
                    Named::Module(child)
                }
                (_, Some(import)) if import[0] == *name && !self.0.contains_key(&child) => return None,
                (_, Some(import)) => self.resolve(&at, import, prefers_module)?,
                _ if module.defined.contains(name) => Named::Item(at),
                _ => self.through_globs(&at, name).or((position > 0).then_some(Named::Item(at)))?,
            };
            match named {
                Named::Module(inner) => at = inner,
                item => return Some(item),
            }
        }
        Some(Named::Module(at))
    }

    fn through_globs(&self, from: &[String], name: &String) -> Option<Named> {
        let is_relative = |glob: &&Vec<String>| {
            ["crate", "self", "super"].contains(&glob[0].as_str()) || self.0.contains_key(&[from, &glob[..1]].concat())
        };
        self.0[from].globs.iter().filter(is_relative).find_map(|glob| {
            let Named::Module(source) = self.resolve(from, glob, true)? else { return None };
            let module = &self.0[&source];
            let has_name = module.defined.contains(name) || module.imports.contains_key(name);
            has_name.then(|| self.resolve(&source, std::slice::from_ref(name), false))?
        })
    }

    fn imports_of(&self, from: &ModulePath) -> BTreeSet<ModulePath> {
        let module = &self.0[from];
        let used = module.used.iter().map(|path| self.resolve(from, path, true));
        let named = module.paths.iter().map(|path| self.resolve(from, path, false));
        let files = used.chain(named).filter_map(|named| match named? {
            Named::Item(file) => Some(file),
            Named::Module(_) => None,
        });
        files.filter(|file| file != from).collect()
    }

    fn graph(&self) -> Graph {
        self.0.keys().map(|file| (file.clone(), self.imports_of(file))).collect()
    }
}

/// The shortest loop through each import that is on one.
fn loops(graph: &Graph) -> BTreeSet<String> {
    let shortest = |from: &ModulePath, to: &ModulePath| {
        let around = &from[..from.iter().zip(to).take_while(|(a, b)| a == b).count()];
        let is_inside = |file: &ModulePath| file.len() > around.len() && file.starts_with(around);
        let (mut routes, mut seen) = (VecDeque::from([vec![to]]), BTreeSet::new());
        while let Some(mut route) = routes.pop_front() {
            let last = route[route.len() - 1];
            if is_inside(last) && last == from {
                let first = (0..route.len()).min_by_key(|&at| route[at])?;
                route.rotate_left(first);
                return Some(route.iter().map(|file| file.join("/")).collect::<Vec<_>>().join(" -> "));
            }
            let onward = graph[last].iter().filter(|&next| is_inside(last) && seen.insert(next));
            routes.extend(onward.map(|next| [&route[..], &[next]].concat()));
        }
        None
    };
    graph.iter().flat_map(|(from, imports)| imports.iter().filter_map(|to| shortest(from, to))).collect()
}

fn sources(folder: &Path, found: &mut Vec<(PathBuf, String)>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            sources(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push((path.clone(), std::fs::read_to_string(path).unwrap()));
        }
    }
}

fn this_crate() -> Crate {
    let (root, mut files) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    sources(&root, &mut files);
    Crate::new(files.iter().map(|(path, text)| (path.strip_prefix(&root).unwrap(), text.as_str())))
}

#[test]
fn no_files_and_no_top_level_modules_import_each_other_in_a_loop() {
    let files = this_crate().graph();
    let mut modules = Graph::new();
    for (file, imports) in files.iter().filter(|(file, _)| !file.is_empty()) {
        let others = imports.iter().filter_map(|import| import.get(..1)).filter(|top| top[0] != file[0]);
        modules.entry(file[..1].to_vec()).or_default().extend(others.map(<[_]>::to_vec));
    }
    let found = [loops(&files), loops(&modules)];
    assert!(found.iter().all(BTreeSet::is_empty), "{found:#?}");
}

#[test]
fn a_loop_is_found_however_it_is_spelled() {
    let found = |second: &str| {
        let files = [
            ("lib.rs", "mod a; mod b;"),
            ("a/mod.rs", "mod one; pub use one::One; pub struct Own;"),
            ("a/one.rs", "use super::Own; use crate::b::{self, Two}; pub struct One(Two, Own);"),
            ("b.rs", second),
        ];
        Vec::from_iter(loops(&Crate::new(files.map(|(path, text)| (Path::new(path), text))).graph()))
    };
    assert!(found("/// [`crate::a::One`]\npub(in crate::a) struct Two;").is_empty());
    for second in [
        "use crate::a::One as Other;",
        "use crate::a; fn f(_: a::One) {}",
        "use crate::a::*; fn f(_: One) {}",
        "fn f() { use super::a::{One}; }",
        "fn f() { assert!(crate::a::One::holds()) }",
    ] {
        assert_eq!(found(second), ["a/one -> b"], "{second}");
    }
    assert_eq!(found("use crate::a::Own;"), ["a -> a/one -> b"]);
}
