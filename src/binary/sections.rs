//! Which of a file's sections are in memory at run time, and what each is for.

use object::{Object, ObjectSection, ObjectSegment, SectionFlags};

use super::{Error, Format, Section, SectionKind};

/// The sections that are in memory, each with its index in the file.
pub(super) fn listed_sections<'data>(
    file: &object::File<'data>,
    format: Format,
) -> Result<Vec<(usize, Section<'data>)>, Error> {
    let mut found = Vec::new();
    for section in file.sections() {
        let name = String::from_utf8_lossy(section.name_bytes()?);
        if let Some(kind) = section_kind(&section, &name, format) {
            let (address, size, bytes) = (section.address(), section.size(), section.data()?);
            let bytes = bytes[..bytes.len().min(size as usize)].into();
            let align = section.align().clamp(1, 1 << 30).next_power_of_two();
            found.push((section.index().0, Section { name, address, size, align, kind, bytes }));
        }
    }
    Ok(found)
}

/// A section for each segment, where nothing more is known.
pub(super) fn plain_segments<'data>(file: &object::File<'data>) -> Result<Vec<Section<'data>>, Error> {
    let mut found = Vec::new();
    for segment in file.segments().filter(|segment| segment.permissions().readable()) {
        let (name, kind) = match segment.permissions() {
            access if access.executable() => (".text", SectionKind::Code),
            access if access.writable() => (".data", SectionKind::Data),
            _ => (".rodata", SectionKind::Constant),
        };
        let (address, size, bytes) = (segment.address(), segment.size(), segment.data()?);
        let bytes = bytes[..bytes.len().min(size as usize)].into();
        found.push(Section { name: name.into(), address, size, align: 1, kind, bytes });
    }
    Ok(found)
}

/// Whether the file has kept the addresses of its code but not the bytes, or is split DWARF.
pub(super) fn is_debug_only(file: &object::File, sections: &[(usize, Section)]) -> bool {
    let mut code =
        sections.iter().filter(|(_, section)| section.kind == SectionKind::Code && section.size > 0).peekable();
    match (code.peek(), file) {
        (_, object::File::MachO64(file)) => file.macho_header().filetype.get(file.endian()) == object::macho::MH_DSYM,
        (Some(_), _) => code.all(|(_, section)| section.bytes.is_empty()),
        (None, _) => file.section_by_name(".debug_info.dwo").is_some(),
    }
}

/// What a section is for, or `None` if it is not in memory at run time.
fn section_kind(section: &object::Section, name: &str, format: Format) -> Option<SectionKind> {
    use object::SectionKind as Kind;
    const LINKAGE: &[&str] = &[
        ".got",
        ".eh_frame",
        ".gcc_except_table",
        ".note",
        ".idata",
        ".pdata",
        ".xdata",
        "__got",
        "__la_symbol_ptr",
        "__nl_symbol_ptr",
        "__thread_vars",
        "__thread_ptrs",
        "__mod_init_func",
        "__mod_term_func",
        "__eh_frame",
        "__unwind_info",
    ];
    let is_named = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let mut writable = matches!(section.kind(), Kind::Data | Kind::UninitializedData | Kind::TlsVariables);
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } if !sh_flags.contains(object::elf::SHF_ALLOC) => return None,
        SectionFlags::Elf { sh_flags, .. } => writable = sh_flags.contains(object::elf::SHF_WRITE),
        _ if is_named(&[".debug", "__debug", "__apple", "__compact_unwind", ".llvm_addrsig", ".drectve"]) => {
            return None;
        }
        _ if matches!(section.kind(), Kind::Other | Kind::Linker | Kind::Debug) => return None,
        _ if section.kind() == Kind::Unknown => writable = section.segment_name() != Ok(Some("__TEXT")),
        _ => {}
    }
    Some(match section.kind() {
        Kind::Text => SectionKind::Code,
        _ if matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_EXECINSTR) && !writable) => {
            SectionKind::Code
        }
        _ if is_named(&["__stubs", "__stub_helper"]) => SectionKind::Code,
        Kind::Tls | Kind::UninitializedTls => SectionKind::ThreadLocal,
        _ if format == Format::Windows && (name == ".tls" || name.starts_with(".tls$")) => SectionKind::ThreadLocal,
        _ if is_named(LINKAGE) => SectionKind::Linkage,
        _ if writable && !is_named(&[".data.rel.ro", "__const"]) => SectionKind::Data,
        _ => SectionKind::Constant,
    })
}
