//! The memory that this process may use. The kernel overcommits, so exceeding it would not fail an
//! allocation, but get the process killed later.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use rustix::process::{Resource, getrlimit};

use crate::system::{get_installed_memory, get_page_size};

/// The bytes that this process may use: the minimum of the machine's memory, what its container or
/// batch job is granted, and `ulimit -v`.
pub fn get_limit() -> usize {
    get_physical_limit().min(get_address_space_limit())
}

/// The part of the [limit](get_limit) that is not in use.
pub fn get_available() -> usize {
    let sizes = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let mut sizes = sizes.split(' ').map(|pages| pages.parse::<usize>().unwrap_or(0));
    let [mapped, resident, file_backed] =
        [(); 3].map(|()| sizes.next().unwrap_or(0) * get_page_size());
    let anonymous = resident.saturating_sub(file_backed);
    get_physical_limit()
        .saturating_sub(anonymous)
        .min(get_address_space_limit().saturating_sub(mapped))
}

fn get_physical_limit() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    *BYTES.get_or_init(|| {
        let installed = get_installed_memory();
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        installed.min(read_cgroup_limit(Path::new("/sys/fs/cgroup"), &groups))
    })
}

/// The minimum limit of the cgroups that `/proc/self/cgroup` lists, and of their ancestors.
fn read_cgroup_limit(root: &Path, groups: &str) -> usize {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controllers {
            "" => "memory.max",
            "memory" => "memory.limit_in_bytes",
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    });
    limits.min().unwrap_or(usize::MAX)
}

fn get_address_space_limit() -> usize {
    getrlimit(Resource::As).current.map_or(usize::MAX, |bytes| bytes as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroup_limit_is_the_minimum_over_all_ancestors() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "4000\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "3000\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        assert_eq!(read_cgroup_limit(root.path(), "0::/job/step\n"), 4000);
        assert_eq!(read_cgroup_limit(root.path(), "5:cpu:/job\n4:memory:/old\n"), 3000);
        assert_eq!(read_cgroup_limit(root.path(), "0::/\n"), usize::MAX);
    }
}
