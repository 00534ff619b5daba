//! The shell command that builds the C of an executable or a library.

use std::collections::BTreeMap;

use super::names::is_plain_symbol;
use crate::Unit;
use crate::binary::{Dynamic, SymbolKind};

/// The libraries that a C compiler links in by itself.
const IMPLIED: [&str; 2] = ["libc.so.6", "ld-linux-x86-64.so.2"];
const NAMES_PER_LINE: usize = 6;

/// Text from a file as one word that means nothing to a shell and cannot end a comment.
fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@".contains(c);
    let kept: String = text.chars().map(|c| if is_plain(c) || "${} ".contains(c) { c } else { '_' }).collect();
    if kept.chars().all(is_plain) { kept } else { format!("'{kept}'") }
}

/// The same for a file, which must not pass for an option or a list of them.
fn path(text: &str) -> String {
    word(&if text.starts_with(['-', '@']) || text.is_empty() { format!("./{text}") } else { text.into() })
}

/// The comment that tells how to build the C file `source` into `output`, if the C of a unit can be built by itself.
pub fn build_comment(unit: &Unit, source: &str, output: &str) -> Option<String> {
    let (binary, dynamic) = (unit.binary(), unit.binary().dynamic()?);
    let mut words = vec!["gcc -O2".into(), path(source), "-o".into(), path(output)];
    let is_executable = dynamic.entry.is_some();
    let exports_functions = dynamic.own_exports().any(|export| export.symbol.kind == SymbolKind::Function);
    let binds_functions = !is_executable && exports_functions && !dynamic.has_replaceable_functions;
    let flags = [
        (!is_executable, "-shared -fPIC"),
        // Without it, clang takes what it sees of an export for granted.
        (!is_executable && dynamic.has_replaceable_functions, "-fsemantic-interposition"),
        (binary.has_fixed_addresses(), "-no-pie"),
        // The system enters with another alignment than a call does.
        (is_executable && !unit.startup().is_hosted, "-nostartfiles -mstackrealign"),
        (is_executable && dynamic.own_exports().next().is_some(), "-rdynamic"),
        (dynamic.is_symbolic, "-Wl,-Bsymbolic"),
        (binds_functions && !dynamic.is_symbolic, "-Wl,-Bsymbolic-functions"),
        (dynamic.has_old_run_path, "-Wl,--disable-new-dtags"),
        (dynamic.has_executable_stack, "-Wl,-z,execstack"),
    ];
    words.extend(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1.into()));
    // A comma would start another option for the linker.
    let option = |name: &str, value: &str| word(&format!("-Wl,{name},{}", value.replace(',', "_")));
    words.extend(dynamic.loading_flags.iter().filter(|_| !is_executable).map(|flag| option("-z", flag)));
    words.extend(dynamic.soname.iter().map(|name| option("-soname", name)));
    if let Some(run_path) = &dynamic.run_path {
        words.push(option("-rpath", run_path));
        let folders = run_path.split(':').filter(|folder| !folder.is_empty());
        words.extend(
            folders.map(|folder| word(&format!("-L{}", folder.replace("${ORIGIN}", ".").replace("$ORIGIN", ".")))),
        );
    }
    let needed: Vec<_> = dynamic.needed.iter().filter(|name| !IMPLIED.contains(&&***name)).collect();
    words.extend((!needed.is_empty()).then(|| "-Wl,--no-as-needed".into()));
    words
        .extend(needed.iter().map(|name| if name.starts_with('/') { word(name) } else { word(&format!("-l:{name}")) }));
    let command = words.join(" ");
    Some(match version_script(dynamic) {
        script if script.is_empty() => format!("/* Build: {command} */\n"),
        script => format!("/* Build: {command} -Wl,--version-script=/dev/stdin <<'END'\n{script}END\n*/\n"),
    })
}

/// Defines each version, with the names whose default it is.
fn version_script(dynamic: &Dynamic) -> String {
    let mut members = BTreeMap::<&str, Vec<&str>>::new();
    for symbol in dynamic.own_exports().filter(|export| export.is_default).map(|export| &export.symbol) {
        let Some(version) = symbol.origin.as_deref().filter(|_| is_plain_symbol(&symbol.name)) else { continue };
        members.entry(version).or_default().push(&symbol.name);
    }
    let node = |version: &str| {
        let names = members.get(version).map_or(&[][..], |names| names);
        let lines: Vec<_> = names.chunks(NAMES_PER_LINE).map(|line| line.join("; ") + "; ").collect();
        format!("{version} {{ {}}};\n", lines.join("\n    ").replace(" \n", "\n"))
    };
    dynamic.versions.iter().filter(|version| is_plain_symbol(version)).map(|version| node(version)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word() {
        assert_eq!(word("-l:libz.so.1"), "-l:libz.so.1");
        assert_eq!(word("a'; rm */ `x`\n$(y)"), "'a__ rm _/ _x__$_y_'");
        assert_eq!(["-o", "@list"].map(path), ["./-o", "./@list"]);
    }
}
