//! `$SWEEP_LAUNCHER PROGRAM…`: starts a task's ranks with the launcher that belongs to the program's MPI library.
//!
//! With another library's launcher, each rank would run by itself as rank 0 of 1, and the task would succeed with a wrong
//! result.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{HOSTFILE, POOL_LAUNCHER};
use crate::files::{optional, with_path};

/// The names of launchers, the standard's own first. Debian adds a suffix when both libraries are installed.
const LAUNCHERS: [&str; 5] = ["mpiexec", "mpirun", "mpiexec.openmpi", "mpiexec.mpich", "mpiexec.hydra"];
/// How many words of a command are searched for its MPI program.
const MOST_WORDS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Family {
    OpenMpi,
    /// MPICH, and the libraries that share its interface, such as Intel MPI and MVAPICH.
    Mpich,
}

/// The MPI library that a program is linked with.
#[derive(Debug, PartialEq, Eq)]
struct Library {
    family: Family,
    /// The folder in which the library's own launcher would be.
    programs: Option<PathBuf>,
}

/// Finds the library in lines of `ldd` such as `libmpi.so.40 => /opt/mpi/lib/libmpi.so.40 (0x…)`.
fn linked_library(ldd_output: &str) -> Option<Library> {
    ldd_output.lines().find_map(|line| {
        let (name, found) = line.trim().split_once(" => ")?;
        let family = match name {
            "libmpi.so.20" | "libmpi.so.40" => Family::OpenMpi,
            "libmpich.so.12" => Family::Mpich,
            // Open MPI 1.10 had this name too, but has long been out of use.
            "libmpi.so.12" => Family::Mpich,
            _ => return None,
        };
        let file = Path::new(found.rsplit_once(" (").map_or(found, |(file, _)| file));
        let prefix = file.ancestors().find(|dir| dir.ends_with("lib") || dir.ends_with("lib64")).and_then(Path::parent);
        Some(Library { family, programs: prefix.map(|prefix| prefix.join("bin")) })
    })
}

fn printed(program: impl AsRef<OsStr>, argument: impl AsRef<OsStr>) -> String {
    let output = Command::new(program).arg(argument).stdin(Stdio::null()).output();
    output.map(|output| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()).unwrap_or_default()
}

fn family_of(launcher: &Path) -> Option<Family> {
    let version = printed(launcher, "--version");
    let has = |words: [&str; 2]| words.iter().any(|word| version.contains(word));
    match () {
        () if has(["Open MPI", "OpenRTE"]) => Some(Family::OpenMpi),
        () if has(["HYDRA", "Intel(R) MPI"]) => Some(Family::Mpich),
        () => None,
    }
}

/// The MPI library of the program that a word of a command names, if it names one.
fn library_of(word: &OsStr, path: &[PathBuf]) -> Option<Library> {
    let on_path = path.iter().map(|dir| dir.join(word)).find(|file| file.is_file());
    let file = on_path.filter(|_| Path::new(word).components().count() == 1).unwrap_or(word.into());
    let is_program = fs::metadata(&file).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    is_program.then(|| linked_library(&printed("ldd", Path::new(".").join(file))))?
}

/// Chooses the launcher for a command, in which the program may follow such as `env`. `None` if there is none at all.
fn choose(argv: &[OsString]) -> io::Result<Option<PathBuf>> {
    let path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let linked = argv.iter().take(MOST_WORDS).find_map(|word| Some((word, library_of(word, &path)?)));
    let folders = path.iter().chain(linked.iter().flat_map(|(_, library)| &library.programs));
    // PBS has an mpiexec among its own commands, which suits neither family.
    let folders = folders.filter(|dir| dir.as_path() == "/usr/bin" || !dir.join("pbs_tmrsh").exists());
    let launchers: Vec<_> =
        folders.flat_map(|dir| LAUNCHERS.map(|name| dir.join(name))).filter(|file| file.is_file()).collect();
    let Some(((program, Library { family, .. }), first)) = linked.as_ref().zip(launchers.first()) else {
        return Ok(launchers.into_iter().next());
    };
    // A launcher that we do not know may be a site's own, which suits any library.
    match launchers.iter().find(|launcher| family_of(launcher).is_none_or(|own| own == *family)) {
        Some(launcher) => Ok(Some(launcher.clone())),
        None => Err(io::Error::other(format!(
            "{} is linked with {}, and {} is the launcher of another MPI library; load the program's own in the pool's setup",
            program.display(),
            if *family == Family::OpenMpi { "Open MPI" } else { "MPICH" },
            first.display()
        ))),
    }
}

/// Replaces this process with the launcher. `folder` is the job's folder for ranks.
pub fn run(folder: &Path, argv: &[OsString]) -> io::Result<()> {
    if argv.is_empty() {
        return Err(io::Error::other("name a program, as in: $SWEEP_LAUNCHER ./solver"));
    }
    let (hostfile, pool_launcher) = (folder.join(HOSTFILE), folder.join(POOL_LAUNCHER));
    let mut command;
    if let Some(words) = optional(&pool_launcher, fs::read_to_string(&pool_launcher))? {
        command = Command::new("sh");
        command.args(["-c", &format!("{} \"$@\"", words.trim()), "spec.launcher"]);
    } else if let Some(launcher) = choose(argv)? {
        let ranks = with_path(&hostfile, fs::read_to_string(&hostfile))?.lines().count();
        command = Command::new(launcher);
        command.arg("-machinefile").arg(hostfile).args(["-n", &ranks.to_string()]);
    } else {
        // srun is no substitute, since only the site knows which --mpi it needs.
        return Err(io::Error::other(
            "$SWEEP_LAUNCHER finds no mpiexec or mpirun on the PATH; load an MPI library in the pool's setup, or set the \
             pool's launcher, for example to srun --mpi=pmix",
        ));
    }
    let error = command.args(argv).exec();
    with_path(Path::new(command.get_program()), Err(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_library_and_the_folder_of_its_launcher_are_read_from_ldd() {
        for (line, family, programs) in [
            ("libmpi.so.40 => /opt/open mpi/lib/libmpi.so.40 (0x7f)", Family::OpenMpi, Some("/opt/open mpi/bin")),
            ("libmpi.so.12 => /intel/2021/lib/release/libmpi.so.12 (0x7f)", Family::Mpich, Some("/intel/2021/bin")),
            ("libmpich.so.12 => not found", Family::Mpich, None),
        ] {
            let output = format!("\tlinux-vdso.so.1 (0x7f)\n\tlibm.so.6 => /lib/libm.so.6 (0x7f)\n\t{line}\n");
            assert_eq!(linked_library(&output), Some(Library { family, programs: programs.map(PathBuf::from) }));
        }
        assert_eq!(linked_library("\tnot a dynamic executable\n"), None);
    }
}
