//! Properties of the machine.

/// The size of a memory page in bytes.
pub fn get_page_size() -> usize {
    rustix::param::page_size()
}

/// The installed memory in bytes.
pub fn get_installed_memory() -> usize {
    query_sysconf(libc::_SC_PHYS_PAGES).saturating_mul(get_page_size())
}

/// The number of online CPUs, regardless of this process's affinity.
pub fn get_online_cpu_count() -> usize {
    query_sysconf(libc::_SC_NPROCESSORS_ONLN)
}

fn query_sysconf(name: libc::c_int) -> usize {
    // SAFETY: `sysconf` takes no pointer, and returns -1 for an unknown name.
    unsafe { libc::sysconf(name) as usize }
}
