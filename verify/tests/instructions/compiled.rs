//! Compiles the C of some functions, and loads it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::process::Command;

use minidec::c::{Draft, Source, Unit};
use minidec::ir::Function;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *const u8;
}

const RESOLVE_NOW: c_int = 2;

/// The entry of each function. The library links with nothing, and is never unloaded.
pub fn load(compiler: &str, functions: &[Function]) -> Result<Vec<*const u8>, String> {
    let folder = tempfile::tempdir().unwrap();
    let [source, library] = ["forms.c", "forms.so"].map(|name| folder.path().join(name));
    let drafts = functions.iter().cloned().map(Draft::new).collect();
    std::fs::write(&source, Unit::default().translate(drafts, Source::Ir).to_string()).unwrap();
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let output =
        command.args(words).args(["-shared", "-fPIC", "-Wl,-z,defs", "-o"]).args([&library, &source]).output().unwrap();
    if !output.status.success() || !output.stderr.is_empty() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    let path = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the strings end in zeros, and the library has no constructors.
    let library = unsafe { dlopen(path.as_ptr(), RESOLVE_NOW) };
    assert!(!library.is_null());
    let find = |function: &Function| {
        let name = CString::new(&*function.name).unwrap();
        // SAFETY: the library is open.
        Some(unsafe { dlsym(library, name.as_ptr()) })
            .filter(|entry| !entry.is_null())
            .ok_or(format!("{name:?} is missing"))
    };
    functions.iter().map(find).collect()
}
