//! The text form.

use minidec::ir::{Function, MAX_EXPR_DEPTH, parse};

const CLEAN: &str = "function f(x, p:64) -> 32 {\nb0:\n  y = x + p->field_4\n  return y\n}\n";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for saved in [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(' ', "\t"),
        CLEAN.replace('\n', " // a comment, with { and \"\n\n"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', " "),
    ] {
        assert_eq!(crate::parse(&saved).to_string(), CLEAN, "{saved:?}");
    }
}

#[test]
fn an_error_names_its_line_and_column() {
    for (wrong, right, line, column) in [
        ("x + ", "x + ) ", 3, 11),
        ("return y", "return z", 4, 3),
        ("return y", "goto b7", 4, 8),
        ("return y", "return p", 4, 3),
        ("p:64", "p:63", 1, 16),
        ("x + ", "0x1ffffffff + x + ", 3, 7),
        ("}\n", "", 5, 1),
    ] {
        let error = parse(&CLEAN.replace(wrong, right)).unwrap_err();
        assert_eq!((error.line, error.column), (line, column), "{right}: {error}");
    }
}

#[test]
fn every_truncation_of_a_file_is_an_error_and_not_a_panic() {
    let text = include_str!("stored/version-1.ir");
    let first = text.find("\n}").unwrap();
    for end in (0..first).filter(|&end| text.is_char_boundary(end)) {
        assert!(parse(&text[..end]).is_err());
    }
}

#[test]
fn expressions_past_the_limit_are_refused() {
    let returning = |value: String| format!("function f(x) -> 32 {{ b0: return {value} }}").parse::<Function>();
    assert!(returning("~".repeat(MAX_EXPR_DEPTH - 1) + "x").is_ok());
    for value in ["~".repeat(MAX_EXPR_DEPTH) + "x", "(".repeat(1_000_000) + "x", "x + ".repeat(1_000_000) + "x"] {
        assert!(returning(value).unwrap_err().problem.contains("deep"));
    }
}

/// The file has every construct of the format, and must never be edited: it stands for what users have stored.
#[test]
fn a_stored_file_opens_whole() {
    let text = include_str!("stored/version-1.ir");
    let printed: Vec<_> = parse(text).unwrap().iter().map(|function| format!("{function:#}")).collect();
    assert_eq!(printed.join("\n"), text);
}

const TYPED: &str = r#"function f(p:64 as list of #0, n of int_s4) {
  model llp64
  type #0 = pointer #7
  type #1 = enum "colour" int_u4 {"RED" = -1, "BLUE" = 7}
  type #2 = qualified const volatile #1
  type #3 = complex double
  type #4 = vector single size 16
  type #5 = union align 16 size 16 nontrivial {"z" #3 bit 0, #4 bit 0}
  type #6 = struct "node" align 16 size 32 {"next" #0 bit 0, "tag" #2 bit 64 width 3, "value" #5 bit 128}
  type #7 = typedef "node_t" #6
  type #8 = array long_s4 length 4
  type #9 = function variadic {"list" #0, bool} -> void
  type #10 = array plain_char_s1
  frame -32..-16 align 4 of #8
  frame -16..0
  symbol @g = function 0x10 of #9
of:
  call @g(p, n, frame - 32, frame#1 - 16, "text"@0x20 of #10)
  return
}
"#;

#[test]
fn source_types_and_stack_slots_survive_the_text_and_the_passes() {
    use minidec::types::{Type, TypeId};
    let mut function: minidec::ir::Function = TYPED.parse().unwrap();
    minidec::passes::optimize(&mut function, &Default::default());
    minidec::passes::prepare_for_c(&mut function);
    assert_eq!(function.to_string(), TYPED);
    let [list, count] = [0, 1].map(|index| function.params[index].source_type.clone().unwrap());
    let Type::Pointer(node) = list.types[list.id] else { panic!("{list:?}") };
    assert!(matches!(list.types.kind(node), Type::Record(record) if record.members[0].ty == list.id));
    assert_eq!(count.id, TypeId::INT);
}

#[test]
fn malformed_types_and_stack_slots_are_refused() {
    for (old, new, problem) in [
        ("\"node_t\" #6", "\"node_t\" #7", "no earlier type"),
        ("pointer #7", "pointer #11", "no earlier type"),
        ("complex double", "complex real", "expected a type"),
        ("frame -16..0", "frame -17..0", "overlap"),
        ("align 4", "align 3", "power of two"),
        ("frame#1", "frame#2", "no stack slot 2"),
    ] {
        let error = minidec::ir::parse(&TYPED.replace(old, new)).unwrap_err();
        assert!(error.problem.contains(problem), "{new}: {error}");
    }
}
