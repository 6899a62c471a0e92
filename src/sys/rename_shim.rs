//! Lets the guest's programs rename a folder that came from the host.
//!
//! overlayfs answers such a rename with `EXDEV` unless real root mounted it. This library, preloaded
//! into every dynamically linked program, then moves the folder's entries one by one. It is a
//! convenience inside the guest and no part of the boundary. It allocates nothing, and needs only
//! symbols that both glibc and musl have.
#![no_std]

use core::ffi::{c_char, c_int, c_long, c_uint};

#[cfg(target_arch = "x86_64")]
mod number {
    pub const GETDENTS64: i64 = 217;
    pub const RENAMEAT2: i64 = 316;
    pub const STATX: i64 = 332;
}
#[cfg(target_arch = "aarch64")]
mod number {
    pub const GETDENTS64: i64 = 61;
    pub const RENAMEAT2: i64 = 276;
    pub const STATX: i64 = 291;
}

const AT_FDCWD: c_int = -100;
const AT_SYMLINK_NOFOLLOW: c_int = 0x100;
const AT_REMOVEDIR: c_int = 0x200;
const O_CLOEXEC: c_int = 0o2000000;
const RENAME_NOREPLACE: c_uint = 1;
const STATX_TYPE_AND_MODE: c_uint = 3;
const ENOENT: c_int = 2;
const EXDEV: c_int = 18;
const ENOTEMPTY: c_int = 39;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn __errno_location() -> *mut c_int;
    fn openat(dir: c_int, name: *const c_char, flags: c_int, ...) -> c_int;
    fn mkdirat(dir: c_int, name: *const c_char, mode: c_uint) -> c_int;
    fn unlinkat(dir: c_int, name: *const c_char, flags: c_int) -> c_int;
    fn fchmod(fd: c_int, mode: c_uint) -> c_int;
    fn close(fd: c_int) -> c_int;
}

/// A name in a folder. It is a valid C string, or one that the kernel has already refused.
#[derive(Clone, Copy)]
struct Place(c_int, *const c_char);

fn errno() -> &'static mut c_int {
    // SAFETY: libc gives each thread a valid location.
    unsafe { &mut *__errno_location() }
}

fn plain_rename(from: Place, to: Place, flags: c_uint) -> bool {
    // SAFETY: the kernel checks both pointers.
    unsafe { syscall(number::RENAMEAT2, from.0, from.1, to.0, to.1, flags) == 0 }
}

/// The permission bits, if `place` is a folder.
fn folder_mode(place: Place) -> Option<c_uint> {
    let mut statx = [0u16; 128];
    // SAFETY: the buffer has the 256 bytes of a `struct statx`, whose mode is at byte 28.
    let result =
        unsafe { syscall(number::STATX, place.0, place.1, AT_SYMLINK_NOFOLLOW, STATX_TYPE_AND_MODE, &raw mut statx) };
    (result == 0 && statx[14] & 0o170000 == 0o040000).then_some(c_uint::from(statx[14] & 0o7777))
}

/// Moves every entry of one open folder into another, and stops at the first failure.
fn move_entries(from: Place, to: c_int) -> bool {
    let mut records = [0u64; 128];
    // SAFETY: the kernel fills `records` with whole `linux_dirent64`s: a length at byte 16, a name at 19.
    unsafe {
        let source = openat(from.0, from.1, O_CLOEXEC);
        let mut moved = source >= 0;
        while moved {
            let filled = syscall(number::GETDENTS64, source, &raw mut records, size_of_val(&records));
            if filled <= 0 {
                break;
            }
            let mut record = records.as_ptr().cast::<u8>();
            let end = record.add(filled as usize);
            while moved && record < end {
                let name = record.add(19);
                let is_dots = *name == b'.' && (*name.add(1) == 0 || *name.add(1) == b'.' && *name.add(2) == 0);
                moved = is_dots || rename_any(Place(source, name.cast()), Place(to, name.cast()), 0);
                record = record.add(usize::from(*record.add(16).cast::<u16>()));
            }
        }
        close(source);
        moved
    }
}

fn rename_any(from: Place, to: Place, flags: c_uint) -> bool {
    if plain_rename(from, to, flags) {
        return true;
    }
    if *errno() != EXDEV || flags & !RENAME_NOREPLACE != 0 {
        return false;
    }
    let Some(mode) = folder_mode(from) else {
        *errno() = EXDEV;
        return false;
    };
    // SAFETY: both names have passed through the kernel, and each descriptor is closed once.
    unsafe {
        // A rename replaces an empty folder, and nothing else.
        if flags == 0 && unlinkat(to.0, to.1, AT_REMOVEDIR) != 0 && *errno() != ENOENT {
            return false;
        }
        if mkdirat(to.0, to.1, 0o700) != 0 {
            return false;
        }
        let target = openat(to.0, to.1, O_CLOEXEC);
        let moved = move_entries(from, target) && unlinkat(from.0, from.1, AT_REMOVEDIR) == 0;
        if moved {
            fchmod(target, mode);
        } else {
            let cause = if *errno() == ENOTEMPTY { EXDEV } else { *errno() };
            let source = openat(from.0, from.1, O_CLOEXEC);
            move_entries(to, source);
            close(source);
            unlinkat(to.0, to.1, AT_REMOVEDIR);
            *errno() = cause;
        }
        close(target);
        moved
    }
}

#[unsafe(no_mangle)]
extern "C" fn renameat2(
    from_dir: c_int,
    from: *const c_char,
    to_dir: c_int,
    to: *const c_char,
    flags: c_uint,
) -> c_int {
    if rename_any(Place(from_dir, from), Place(to_dir, to), flags) { 0 } else { -1 }
}

#[unsafe(no_mangle)]
extern "C" fn renameat(from_dir: c_int, from: *const c_char, to_dir: c_int, to: *const c_char) -> c_int {
    if rename_any(Place(from_dir, from), Place(to_dir, to), 0) { 0 } else { -1 }
}

#[unsafe(no_mangle)]
extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    if rename_any(Place(AT_FDCWD, from), Place(AT_FDCWD, to), 0) { 0 } else { -1 }
}

/// AddressSanitizer refuses to start behind a preloaded library unless told that this is meant.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[panic_handler]
fn unreachable(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
