//! The dynamic loader and the libraries that this process runs on.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

#[derive(Default)]
pub struct Loaded {
    /// `None` in a static binary.
    pub loader: Option<PathBuf>,
    /// Under the names that the loader looks for.
    pub libraries: Vec<PathBuf>,
}

pub fn loaded_objects() -> Loaded {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: libc passes a valid entry with a NUL-terminated name, and `found` is the value below.
        let (info, name, found) = unsafe { (&*info, CStr::from_ptr((*info).dlpi_name), &mut *found.cast::<Loaded>()) };
        let path = PathBuf::from(OsStr::from_bytes(name.to_bytes()));
        // SAFETY: `getauxval` has no preconditions.
        let loader_base = unsafe { libc::getauxval(libc::AT_BASE) };
        match path.is_absolute() {
            true if info.dlpi_addr == loader_base => found.loader = Some(path),
            true => found.libraries.push(path),
            false => {}
        }
        0
    }
    let mut found = Loaded::default();
    // SAFETY: `found` outlives the call, and only `visit` uses the pointer.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}
