//! Setting up a network stack, in ways that have no safe wrapper.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;

/// Replaces one iptables table. `table` is an `ipt_replace` followed by its entries.
pub fn replace_ip_table(raw_socket: &impl AsFd, table: &[u8]) -> io::Result<()> {
    const IPT_SO_SET_REPLACE: libc::c_int = 64;
    let (fd, length) = (raw_socket.as_fd().as_raw_fd(), table.len() as libc::socklen_t);
    // SAFETY: the kernel reads at most `length` bytes, which `table` has.
    Errno::result(unsafe { libc::setsockopt(fd, libc::SOL_IP, IPT_SO_SET_REPLACE, table.as_ptr().cast(), length) })?;
    Ok(())
}

/// Makes an interface whose IP packets are read from, and written to, the open `/dev/net/tun`.
pub fn create_tun(device: &impl AsFd, name: &str) -> io::Result<()> {
    let mut request = [0u8; size_of::<libc::ifreq>()];
    request.iter_mut().zip(name.bytes().take(libc::IFNAMSIZ - 1)).for_each(|(slot, byte)| *slot = byte);
    request[libc::IFNAMSIZ..][..2].copy_from_slice(&((libc::IFF_TUN | libc::IFF_NO_PI) as u16).to_ne_bytes());
    // SAFETY: TUNSETIFF reads and writes one `ifreq`, and `request` has that size.
    Errno::result(unsafe { libc::ioctl(device.as_fd().as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) })?;
    Ok(())
}
