//! From a file's bytes to a [`Binary`]: tells its format, and takes it through the steps of loading.

use object::read::archive::ArchiveFile;
use object::read::macho::{FatArch, MachOFatFile};
use object::{Architecture, BinaryFormat, FileKind, Object, ObjectKind};

use super::loader::{Loader, PAGE};
use super::sections::{is_debug_only, listed_sections, plain_segments};
use super::segments::Segments;
use super::{
    Binary, Dynamic, Error, Extent, Format, Section, SectionKind, dwarf, elf, link, macho, pe, rtti, symbols, threads,
};

pub(super) fn file(data: &[u8]) -> Result<Vec<Binary<'_>>, Error> {
    match FileKind::parse(data) {
        Ok(FileKind::Archive) => archive(data),
        Ok(FileKind::MachOFat32) => universal(data, MachOFatFile::<object::macho::FatArch32>::parse(data)?.arches()),
        Ok(FileKind::MachOFat64) => universal(data, MachOFatFile::<object::macho::FatArch64>::parse(data)?.arches()),
        Ok(_) => Ok(vec![single(data)?]),
        Err(error) if data.starts_with(b"\x7fELF") || data.starts_with(b"MZ") => Err(error.into()),
        Err(_) if data == b"!<arch>\n" => Ok(Vec::new()),
        Err(_) if is_bitcode(data) => Err(Error::Intermediate),
        Err(_) => Err(Error::UnknownFormat),
    }
}

/// Whether this is LLVM's intermediate code, bare or in the wrapper that it has for Apple's systems.
fn is_bitcode(data: &[u8]) -> bool {
    data.starts_with(b"BC\xc0\xde") || data.starts_with(b"\xde\xc0\x17\x0b")
}

fn archive(data: &[u8]) -> Result<Vec<Binary<'_>>, Error> {
    let archive = ArchiveFile::parse(data)?;
    if archive.is_thin() {
        return Err(Error::Unsupported("a thin archive without the files that are its members".into()));
    }
    members(archive.members().map(|member| {
        let member = member?;
        Ok((String::from_utf8_lossy(member.name()).into_owned(), member.data(data)?))
    }))
}

/// The paths of a thin archive's members, which count from its own folder. `None` for any other file.
pub fn thin_members(data: &[u8]) -> Option<Result<Vec<String>, Error>> {
    let paths =
        || ArchiveFile::parse(data)?.members().map(|it| Ok(String::from_utf8_lossy(it?.name()).into_owned())).collect();
    data.starts_with(&object::archive::THIN_MAGIC).then(|| if data.len() == 8 { Ok(Vec::new()) } else { paths() })
}

pub(super) fn members<'data>(
    members: impl Iterator<Item = Result<(String, &'data [u8]), Error>>,
) -> Result<Vec<Binary<'data>>, Error> {
    let (mut binaries, mut without_code) = (Vec::new(), None);
    for member in members {
        let (name, bytes) = member?;
        let loaded = match FileKind::parse(bytes) {
            _ if is_bitcode(bytes) => Err(Error::Intermediate),
            // Archives also hold import stubs and metadata, which have no code.
            Err(_) | Ok(FileKind::CoffImport) => continue,
            Ok(_) => single(bytes),
        };
        match loaded {
            Ok(binary) => binaries.push(Binary { member: Some(name), ..binary }),
            Err(error @ (Error::Intermediate | Error::DebugOnly)) => {
                _ = without_code.get_or_insert(Error::Member(name, error.into()))
            }
            Err(error) => return Err(Error::Member(name, error.into())),
        }
    }
    without_code.filter(|_| binaries.is_empty()).map_or(Ok(binaries), Err)
}

fn universal<'data>(data: &'data [u8], slices: &[impl FatArch]) -> Result<Vec<Binary<'data>>, Error> {
    let Some(slice) = slices.iter().find(|slice| slice.architecture() == Architecture::X86_64) else {
        let names: Vec<_> = slices.iter().take(8).map(|slice| processor_name(slice.architecture())).collect();
        return Err(Error::OtherProcessor(names.join(" and ")));
    };
    match slice.data(data)? {
        bytes if bytes.starts_with(b"!<arch>") => archive(bytes),
        bytes => Ok(vec![single(bytes)?]),
    }
}

fn processor_name(architecture: Architecture) -> String {
    match architecture {
        Architecture::Unknown => "an unknown processor".into(),
        Architecture::I386 => "32-bit x86 (i386)".into(),
        Architecture::X86_64_X32 => "x32".into(),
        Architecture::Aarch64 => "AArch64 (arm64)".into(),
        other => format!("{other:?}"),
    }
}

pub(super) fn raw(code: &[u8], base: u64) -> Result<Binary<'_>, Error> {
    let mut loader = Loader::new(Format::Raw, false);
    let (size, kind) = (code.len() as u64, SectionKind::Code);
    let placed =
        loader.add_section(Section { name: ".text".into(), address: base, size, align: 1, kind, bytes: code.into() });
    let placed = placed.and_then(|()| loader.leave_gap());
    loader.thread_pointer = placed.and_then(|()| loader.reserve(PAGE, PAGE)).map_err(|_| Error::Base(base))?;
    threads::reserve_segment(&mut loader).map_err(|_| Error::Base(base))?;
    loader.extents.push(Extent::entry(base));
    Ok(loader.finish())
}

/// FreeBSD and Solaris show in the header, and the other BSDs in a note.
fn is_for_linux(file: &object::File) -> bool {
    let object::File::Elf64(elf) = file else { return false };
    let notes = [".note.netbsd.ident", ".note.openbsd.ident", ".note.tag"];
    matches!(elf.elf_header().e_ident.os_abi, object::elf::ELFOSABI_NONE | object::elf::ELFOSABI_LINUX)
        && notes.iter().all(|name| file.section_by_name(name).is_none())
}

pub(super) fn with_debug<'data>(data: &'data [u8], debug: &'data [u8]) -> Result<Binary<'data>, Error> {
    let file = object::File::parse(data)?;
    let debug = object::File::parse(debug).map_err(|error| Error::DebugFile(format!("cannot be read: {error}")))?;
    let ids = file.build_id().ok().flatten().zip(debug.build_id().ok().flatten());
    let sort = |file: &object::File| (file.format(), file.architecture(), file.kind());
    if file.kind() == ObjectKind::Relocatable {
        Err(Error::Unsupported("a debug file for an object".into()))
    } else if sort(&file) != sort(&debug) || ids.is_some_and(|(own, other)| own != other) {
        Err(Error::DebugFile("is from another build".into()))
    } else {
        described(data, Some(debug))
    }
}

fn single(data: &[u8]) -> Result<Binary<'_>, Error> {
    described(data, None)
}

fn described<'data>(data: &'data [u8], debug: Option<object::File<'data>>) -> Result<Binary<'data>, Error> {
    let file = object::File::parse(data)?;
    if file.architecture() != Architecture::X86_64 || !file.is_little_endian() {
        return Err(Error::OtherProcessor(processor_name(file.architecture())));
    }
    let format = match file.format() {
        BinaryFormat::Elf => Format::Elf,
        BinaryFormat::Coff | BinaryFormat::Pe => Format::Windows,
        BinaryFormat::MachO => Format::MachO,
        _ => return Err(Error::UnknownFormat),
    };
    let mut loader = Loader::new(format, file.kind() == ObjectKind::Relocatable);
    let mut sections = listed_sections(&file, format)?;
    let mut segments = None;
    // An executable runs without its section table, so some are stripped of it.
    if sections.is_empty() && !loader.is_object {
        let recovered = match &file {
            object::File::Elf64(file) => segments.insert(Segments::new(file)?).sections()?,
            _ => plain_segments(&file)?,
        };
        sections.extend(recovered.into_iter().enumerate());
    }
    if is_debug_only(&file, &sections) {
        return Err(Error::DebugOnly);
    }
    loader.place_sections(sections)?;
    symbols::read(&mut loader, &file)?;
    if let Some(debug) = &debug {
        symbols::read_separate(&mut loader, debug)?;
    }
    if loader.is_object && loader.symbols.iter().any(|symbol| symbol.name == "__gnu_lto_slim") {
        return Err(Error::Intermediate);
    }
    match &file {
        _ if loader.is_object => link::relocate(&mut loader, &file)?,
        _ if let Some(segments) = &segments => elf::bind_segments(&mut loader, segments)?,
        object::File::Elf64(file) => elf::bind(&mut loader, file)?,
        object::File::Pe64(file) => pe::bind(&mut loader, file)?,
        object::File::MachO64(file) => macho::bind(&mut loader, file)?,
        _ => return Err(Error::UnknownFormat),
    }
    if format == Format::MachO {
        threads::read_macho(&mut loader)?;
    }
    threads::bind_descriptors(&mut loader)?;
    threads::reserve_segment(&mut loader)?;
    let thread_block = threads::read_windows(&mut loader, &file);
    if !loader.is_object && format != Format::MachO {
        loader.extents.push(Extent::entry(file.entry()));
    }
    let has_fixed_addresses = format == Format::Elf && file.kind() == ObjectKind::Executable;
    let is_linux = is_for_linux(&file);
    // With a section table, the code can be read even if the dynamic segment is damaged.
    let dynamic = match &file {
        object::File::Elf64(elf) if !loader.is_object => {
            Segments::new(elf).and_then(|it| Dynamic::read(&loader, &it, file.entry(), has_fixed_addresses)).ok()
        }
        _ => None,
    };
    let debug_info = dwarf::Source::new(debug.unwrap_or(file), &loader);
    let mut binary = Binary { has_fixed_addresses, is_linux, thread_block, debug_info, dynamic, ..loader.finish() };
    binary.derive_symbols(if binary.is_object { Vec::new() } else { rtti::symbols(&binary) });
    Ok(binary)
}
