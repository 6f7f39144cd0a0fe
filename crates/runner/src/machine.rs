//! What the kernel says of this machine's memory.

use std::fs;
use std::path::Path;

fn number_after(file: &Path, label: &str) -> Option<u64> {
    fs::read_to_string(file)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

/// The machine's memory in bytes, or 0 if it is not known.
pub fn memory() -> u64 {
    number_after(Path::new("/proc/meminfo"), "MemTotal:").unwrap_or(0) * 1024
}

/// How many processes of our control group have been killed for want of memory.
pub fn memory_kills() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let of = |marker: &str, root: &str, file: &str| {
        let group = groups.lines().find_map(|line| line.split_once(marker))?.1;
        // A container may see its own group at the root.
        [group, ""].iter().find_map(|group| number_after(&Path::new(root).join(group).join(file), "oom_kill "))
    };
    let old = of(":memory:/", "/sys/fs/cgroup/memory", "memory.oom_control");
    old.or_else(|| of("0::/", "/sys/fs/cgroup", "memory.events")).unwrap_or(0)
}
