//! Compiles the rename shim, a freestanding library that the binary carries into the guest.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "src/sys/rename_shim.rs";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([SOURCE, "--edition=2024", "--crate-type=cdylib", "--target", &variable("TARGET")]);
    rustc.args(["-Dwarnings", "-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    // Every guest program loads it, and each segment costs that program a mapping and a fault.
    rustc.args(["-Crelro-level=off", "-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-N", "-Ctarget-feature=-crt-static"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")).join("rename.so")).status();
    assert!(status.is_ok_and(|status| status.success()), "cannot compile {SOURCE}");
}
