//! Finds the separate file that holds a stripped file's DWARF and symbols, as gdb does.

use std::fs;
use std::path::{Path, PathBuf};

use object::Object;

/// Where distributions install debug files.
pub const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// What came of looking for a debug file.
#[derive(Debug, Default)]
pub struct DebugSearch {
    /// The path and the contents of the file, for [`Program::open_with_debug`](crate::Program::open_with_debug).
    pub found: Option<(PathBuf, Vec<u8>)>,
    /// The files that were passed over since they are from another build.
    pub stale: Vec<PathBuf>,
}

/// How a debug file shows that it belongs to a file.
#[derive(Clone, Copy)]
enum Seal<'a> {
    BuildId(&'a [u8]),
    Checksum(u32),
}

impl Seal<'_> {
    fn fits(self, debug: &[u8]) -> bool {
        match self {
            Seal::BuildId(id) => object::File::parse(debug).is_ok_and(|file| file.build_id() == Ok(Some(id))),
            Seal::Checksum(sum) => crc32fast::hash(debug) == sum,
        }
    }
}

/// Looks for the debug file of the executable or library at `path`, whose contents are `data`, unless that has DWARF
/// itself. The build id leads into `folder`, which is usually [`SYSTEM_DEBUG_FOLDER`]. The name in `.gnu_debuglink` is
/// looked for beside the file, in `.debug` there, and at the same place under `folder`.
pub fn find_debug_file(data: &[u8], path: &Path, folder: &Path) -> DebugSearch {
    let mut search = DebugSearch::default();
    let lacks_dwarf = |file: &object::File| {
        file.kind() != object::ObjectKind::Relocatable && file.section_by_name(".debug_info").is_none()
    };
    let Some(file) = object::File::parse(data).ok().filter(lacks_dwarf) else { return search };
    let own = fs::canonicalize(path).ok();
    let linked = own.as_deref().and_then(Path::parent).and_then(|home| by_link(&file, home, folder));
    for (candidate, seal) in by_build_id(&file, folder).into_iter().chain(linked.into_iter().flatten()) {
        // A pipe or a device could be read for ever. A link may have the file's own name.
        let is_other_file = candidate.is_file() && fs::canonicalize(&candidate).ok() != own;
        match is_other_file.then(|| fs::read(&candidate)) {
            Some(Ok(debug)) if seal.fits(&debug) => return DebugSearch { found: Some((candidate, debug)), ..search },
            Some(Ok(_)) => search.stale.push(candidate),
            _ => {}
        }
    }
    search
}

fn by_build_id<'a>(file: &object::File<'a>, folder: &Path) -> Option<(PathBuf, Seal<'a>)> {
    let id = file.build_id().ok()??;
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some((folder.join(format!(".build-id/{first:02x}/{rest}.debug")), Seal::BuildId(id)))
}

/// `home` is the absolute path of the file's own folder.
fn by_link<'a>(file: &object::File<'a>, home: &Path, folder: &Path) -> Option<[(PathBuf, Seal<'a>); 3]> {
    let (name, sum) = file.gnu_debuglink().ok()??;
    // The name is untrusted, and must not lead out of these folders.
    let name = std::str::from_utf8(name).ok().filter(|name| !name.contains(['/', '\\', ':']))?;
    let mirrored = folder.join(home.strip_prefix("/").unwrap_or(home));
    Some([home.into(), home.join(".debug"), mirrored].map(|place| (place.join(name), Seal::Checksum(sum))))
}
