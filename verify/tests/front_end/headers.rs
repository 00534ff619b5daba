//! The user's header against a file, real headers, and the library's table against the system's.

use std::fmt::Write;

use minidec::binary::find_debug_file;
use minidec::prototypes::{LibraryFunction, Platform};
use minidec::types::{Type, TypeId, Types};

use super::*;

const MINGW: &str = "x86_64-w64-mingw32-gcc";

fn has_mingw() -> bool {
    Command::new(MINGW).arg("--version").output().is_ok()
}

fn includes(headers: &str) -> String {
    headers.split_whitespace().map(|name| format!("#include <{name}.h>\n")).collect()
}

#[test]
fn what_does_not_fit_the_file_is_an_error_with_its_place() {
    let bytes = assemble(
        "fn f; mov eax, [rip + first]; call outside; ret; fn g; ret; end
         .data; .globl first, second; first: .long 0, 0; .size first, 8; second: .long 0; .size second, 4; .long 0, 0",
    );
    let fault = |text: &str| {
        let opened = Program::open(&bytes, &Prototypes::parse(text).unwrap());
        opened.err().map(|error| error.to_string()).unwrap_or_default()
    };
    let cases = [
        (r#"extern int first[2], absent; extern struct opaque outside; int f() { int i asm("0x6"); }"#, ""),
        (r#"int x asm("missing");"#, r#"1, column 5: the label "missing" in the declaration of `x` names no variable"#),
        (r#"int x asm("0x1");"#, "is not an address in the data"),
        (r#"int x asm("0x1004");"#, "`x` overlaps `first`"),
        (r#"int x asm("data_100c"), y asm("0x100e");"#, "column 25: `y` overlaps `x`"),
        (r#"int second asm("0x100c");"#, "`second` is already the name of another symbol"),
        ("extern int first[3];", "`first` has 12 bytes, and its symbol has only 8"),
        (r#"long x[2] asm("0x100c");"#, "the rest of its section has only 8"),
        ("extern struct typo first;", "`first` has no known size: `struct typo` is not defined"),
        (r#"int a() asm("f"), b() asm("0x0");"#, "column 19: the label \"0x0\" in the prototype of `b` means the same"),
        (r#"int f() { int i asm("0x10"); }"#, "column 15: the address 0x10 in the label of `i` lies outside `f`"),
        (r#"int h() { int i asm("local_8"); }"#, "`h` names no function"),
        ("DWORD f(void);", "the type `DWORD` is not known"),
    ];
    for (text, wanted) in cases {
        assert_has(&fault(text), wanted);
        assert_eq!(fault(text).starts_with("line 1, "), !wanted.is_empty(), "{text}: {}", fault(text));
    }
}

#[test]
fn locals_reach_the_ir_by_their_handles() {
    let bytes = assemble("fn f; mov [rsp - 4], edi; mov eax, [rsp - 4]; ret");
    let text = r#"int f(int) { int count asm("local_4"); int copy asm("0x04.2"); }"#;
    let program = Program::open(&bytes, &Prototypes::parse(text).unwrap()).unwrap();
    let function = program.find("f").unwrap()[0].lift().unwrap().function;
    let source = &function.exprs.source;
    assert!(source.variables.values().any(|variable| variable.name.as_deref() == Some("count")));
    let handles: Vec<_> =
        source.locals.iter().map(|(handle, variable)| (&**handle, variable.name.as_deref())).collect();
    assert_eq!(handles, [("0x4.2", Some("copy"))]);
}

#[test]
fn real_headers_are_read_without_an_error() {
    let unix = includes("stdio signal sys/stat netdb pthread regex link resolv stdatomic");
    let mut cases = vec![("gcc -D_GNU_SOURCE", unix, assemble("fn f; ret"))];
    cases.extend(has_mingw().then(|| (MINGW, includes("winsock2 windows stdio"), link_pe("f: ret"))));
    for (compiler, source, file) in cases {
        // Without line markers, nothing is excused as a system header's.
        let text = build(&format!("{compiler} -E -P $FILE -o out"), "case.c", &source);
        let prototypes = Prototypes::parse(&String::from_utf8_lossy(&text)).unwrap();
        assert_eq!(Program::open(&file, &prototypes).err().map(|error| error.to_string()), None);
    }
}

/// Assertions in C that the system has the layouts which the table gives these types.
fn layout_assertions(names: &[String], platform: Platform) -> String {
    let prototypes = Prototypes::parse(&format!("void f({});", names.join(", "))).unwrap();
    let (f, mut text) = (prototypes.get("f", platform).unwrap(), String::from("#include <stddef.h>\n"));
    for (name, ty) in names.iter().zip(f.parameter_types()) {
        let (size, Type::Record(record)) = (|ty| f.types.layout(ty).unwrap().size, f.types.kind(ty)) else { panic!() };
        writeln!(text, "_Static_assert(sizeof({name}) == {}, \"\");", size(ty)).unwrap();
        // glibc makes use of its padding now and then.
        let is_padding = |name: &str| name.starts_with("__") || ["_flags2", "_unused2"].contains(&name);
        for member in record.members.iter().filter(|member| !is_padding(member.name.as_deref().unwrap())) {
            let (field, offset, size) = (member.name.as_ref().unwrap(), member.bit_offset / 8, size(member.ty));
            let test = format!("offsetof({name}, {field}) == {offset} && sizeof((({name} *)0)->{field}) == {size}");
            writeln!(text, "_Static_assert({test}, \"\");").unwrap();
        }
    }
    text
}

#[test]
fn the_table_s_structs_are_glibc_s() {
    let table = include_str!("../../../src/prototypes/library/linux_types.h");
    let tags = table.lines().filter_map(|line| line.strip_prefix("struct ")?.split(' ').next());
    let spelled = |tag: &str| if tag == "FILE" || tag.ends_with("_t") { tag.into() } else { format!("struct {tag}") };
    let headers = includes(
        "dirent fcntl getopt glob grp locale mntent netdb poll pwd regex signal stdio termios time utime sys/epoll \
         sys/ioctl sys/resource sys/stat sys/time sys/times sys/uio sys/utsname",
    );
    let assertions = layout_assertions(&Vec::from_iter(tags.map(spelled)), Platform::Linux);
    build("gcc -D_GNU_SOURCE -c $FILE -o out", "case.c", &(headers + &assertions));
}

#[test]
fn other_systems_have_no_layouts_from_the_table() {
    let size = |platform| {
        let stat = LibraryFunction::find("stat", platform).unwrap().prototype();
        let &Type::Pointer(status) = stat.types.kind(stat.function.parameters[1].ty) else { panic!() };
        stat.types.layout(status).map(|layout| layout.size)
    };
    assert_eq!([Platform::Linux, Platform::Unix].map(size), [Some(144), None]);
}

#[test]
fn the_table_s_windows_api_is_mingw_s() {
    if !has_mingw() {
        return eprintln!("skipped, since {MINGW} is not installed");
    }
    let headers = includes("winsock2 ws2tcpip windows tlhelp32 shlobj shlwapi");
    let types = include_str!("../../../src/prototypes/library/windows_types.h").lines();
    let structs = types.filter_map(|line| Some(line.split_once("} ")?.1.strip_suffix(';')?.into()));
    let assertions = layout_assertions(&Vec::from_iter(structs), Platform::Windows);
    build(&format!("{MINGW} -c $FILE -o out"), "case.c", &(headers.clone() + &assertions));

    let text = build(&format!("{MINGW} -E $FILE -o out"), "case.c", &headers);
    // A header's `long` counts as a whole register.
    let narrowed = [("long long", "__int64"), ("long double", "double"), ("long int", "int"), ("long ", "int ")];
    let text = narrowed
        .iter()
        .fold(String::from_utf8_lossy(&text).replace("_long", "_l"), |text, it| text.replace(it.0, it.1));
    let theirs = Prototypes::parse(&text).unwrap();
    let shape = |types: &Types, ty: TypeId| types.layout(ty).map(|layout| layout.size);
    for line in include_str!("../../../src/prototypes/library/windows_api.h").lines().filter(|it| it.ends_with(';')) {
        let name = line.split('(').next().unwrap().rsplit([' ', '*']).next().unwrap();
        let own = LibraryFunction::find(name, Platform::Windows).unwrap().prototype();
        let [own, theirs] = [&own, theirs.get(name, Platform::Windows).expect(name)].map(|it| {
            let sizes = it.parameter_types().chain([it.function.result]).map(|ty| shape(&it.types, ty));
            (Vec::from_iter(sizes), it.function.variadic)
        });
        assert_eq!(own, theirs, "{name}");
    }
}

#[test]
fn the_windows_api_is_only_what_comes_from_a_dll() {
    let source = "DECLARED void Sleep(unsigned); void f(unsigned *p) { Sleep(p[0]); *p = 0; }";
    let is_declared = |attribute: &str| {
        let command = format!("clang --target=x86_64-w64-mingw32 -O1 '-DDECLARED={attribute}' -c $FILE -o out");
        let bytes = build(&command, "case.c", source);
        !open(&bytes).find("f").unwrap()[0].lift().unwrap().function.exprs.source.functions.is_empty()
    };
    assert_eq!(["__declspec(dllimport)", ""].map(is_declared), [true, false]);
}

#[test]
fn a_debug_file_is_found_by_its_build_id_or_its_link() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    let found = |script: &str| {
        let script = format!(
            "set -e; rm -rf ./*; echo 'int own(int count) {{ return count; }}' > case.c
            gcc -g -shared case.c -Wl,--build-id=0xabcdef -o library; objcopy --only-keep-debug library own.debug
            strip library; {script}"
        );
        assert!(Command::new("sh").args(["-c", &script]).current_dir(&home).status().unwrap().success());
        let data = std::fs::read(home.join("library")).unwrap();
        let (path, debug) = find_debug_file(&data, &home.join("library"), &home.join("root")).found?;
        assert_has(&checked(&Program::open_with_debug(&data, &debug, &Prototypes::default()).unwrap(), "own"), "count");
        Some(path.strip_prefix(&home).unwrap().to_owned())
    };
    let link = "objcopy --add-gnu-debuglink=own.debug library";
    assert_eq!(found(link), Some("own.debug".into()));
    assert!(found(&format!("{link}; mkdir -p root$(pwd -P); mv own.debug root$(pwd -P)")).unwrap().starts_with("root"));
    let by_id = "root/.build-id/ab/cdef.debug";
    assert_eq!(found(&format!("mkdir -p root/.build-id/ab; mv own.debug {by_id}")), Some(by_id.into()));
    assert_eq!(found(&format!("mkdir -p root/.build-id/ab; gcc -g -shared case.c -o {by_id}")), None);
    // A link with a path in it is not followed.
    assert_eq!(
        found(&format!("{link}; sed -i 's,own.debug,o/n.debug,' library; mkdir o; mv own.debug o/n.debug")),
        None
    );
}
