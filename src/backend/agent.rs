//! Installs the runner at a site, and calls it there.
//!
//! On a frontend the runner acts as our agent. Each call starts it once, and it carries out a list of requests: it
//! stages files, runs the scheduler's commands and reads journals.

use std::sync::{Arc, LazyLock};

use tokio::sync::{RwLock, Semaphore};

use super::faults::{last_lines, unexpected};
use crate::fault::{Fault, FaultKind};
use crate::remote::{Output, Shell, quote};
use crate::wire::banner;
use crate::wire::call::{Reply, Request, decode_replies, encode_requests};
use crate::wire::layout::{CHECKPOINTS, GPU_LOCKS, ITEMS};

/// The runner's executable, which the build script compiles.
pub const RUNNER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runner"));
/// The runner's file is named by its content, so it is sent once per version and never changes under a running job.
static RUNNER_NAME: LazyLock<String> =
    LazyLock::new(|| format!("runner-{:.12}", blake3::hash(RUNNER).to_hex().as_str()));
/// Prints the current directory. It uses `printf`, because some shells' `echo` would interpret a backslash in the path.
const PRINT_DIR: &str = r#"printf 'sweepgrid-dir %s\n' "$PWD""#;
/// Transfers are limited so that they leave ssh sessions free for the scheduler's calls.
const TRANSFERS_AT_ONCE: usize = 4;

/// Absolute paths at the site.
#[derive(Debug, Default)]
pub struct Paths {
    /// The directory that has all of the pool's files at this site.
    pub dir: String,
    /// The runner that works on the frontend.
    pub helper: String,
    /// The runner that jobs use.
    pub runner: String,
}

impl Paths {
    pub fn shard(&self, shard: &str) -> String {
        format!("{}/{shard}", self.dir)
    }
}

pub struct Agent {
    pub shell: Shell,
    /// The site's directory, either absolute or relative to the home directory.
    dir: String,
    /// The pool's `runnerPath`.
    runner_path: Option<String>,
    /// The environment variables that would change what the scheduler's commands do.
    variables_to_unset: &'static str,
    /// The site's paths, once the runner has been installed or found.
    paths: RwLock<Option<Arc<Paths>>>,
    transfers: Semaphore,
}

impl Agent {
    pub fn new(shell: Shell, dir: String, runner_path: Option<String>, variables_to_unset: &'static str) -> Self {
        Self {
            shell,
            dir,
            runner_path,
            variables_to_unset,
            paths: RwLock::default(),
            transfers: Semaphore::new(TRANSFERS_AT_ONCE),
        }
    }

    /// Runs a line of shell and returns its stdout. If the line fails, the fault has this `kind` and starts with
    /// `context`.
    async fn run_checked(&self, kind: FaultKind, context: &str, line: &str, stdin: &[u8]) -> Result<String, Fault> {
        match self.shell.run(line, stdin).await? {
            Output { code: Some(0), stdout, .. } => Ok(String::from_utf8_lossy(&stdout).into_owned()),
            Output { stderr, .. } => Err(Fault::new(kind, format!("{context}: {}", last_lines(&stderr)))),
        }
    }

    /// Returns `None` if the program at `path` is a runner that we can talk to, and otherwise what it printed.
    async fn runner_problem(&self, path: &str) -> Result<Option<String>, Fault> {
        let Output { stdout, stderr, .. } =
            self.shell.run(&format!("echo; exec {} --version", quote(path)), &[]).await?;
        let stdout = String::from_utf8_lossy(&stdout);
        if stdout.lines().any(|line| line == banner()) {
            return Ok(None);
        }
        Ok(Some(last_lines(&format!("{stdout}\n{stderr}"))))
    }

    /// Makes the site's directory, and sends the runner unless it is there already.
    pub async fn install(&self) -> Result<Arc<Paths>, Fault> {
        let dir = quote(&self.dir);
        let name = &*RUNNER_NAME;
        let line = format!(
            "umask 077 && mkdir -p -- {dir} && cd -- {dir} && echo && if test -x {name}; then echo has; else echo lacks; fi && {PRINT_DIR}"
        );
        let context = "cannot make the work directory; choose another spec.workDir";
        let printed = self.run_checked(FaultKind::WorkDirFailed, context, &line, &[]).await?;
        let not_run = || {
            let message = format!("the login shell did not run our command: {}", last_lines(&printed));
            Fault::new(FaultKind::RunnerFailed, message)
        };
        let (before, dir) = printed.rsplit_once("\nsweepgrid-dir ").ok_or_else(not_run)?;
        let dir = dir.lines().next().ok_or_else(not_run)?.to_string();
        let staged = format!("{dir}/{name}");
        if before.ends_with("lacks") {
            self.send_runner(&staged).await?;
        }
        let helper = self.choose_helper(&staged).await?;
        let paths = Arc::new(Paths { dir, helper, runner: self.runner_path.clone().unwrap_or(staged) });
        *self.paths.write().await = Some(Arc::clone(&paths));
        Ok(paths)
    }

    async fn send_runner(&self, path: &str) -> Result<(), Fault> {
        let path = quote(path);
        // The size is checked because a dropped connection looks like the end of the file.
        let size = RUNNER.len();
        let line = format!(
            "umask 077; t={path}.$$; cat >\"$t\" && test $(wc -c <\"$t\") -eq {size} && chmod 700 \"$t\" && mv \"$t\" {path} || {{ rm -f \"$t\"; exit 1; }}"
        );
        let context = "cannot write the runner; free some space, or choose another spec.workDir";
        self.run_checked(FaultKind::WorkDirFailed, context, &line, RUNNER).await?;
        Ok(())
    }

    /// Finds the runner that [`Self::install`] has left at the site, and writes nothing there.
    pub async fn attach(&self) -> Result<(), Fault> {
        if self.paths.read().await.is_none() {
            let line = format!("cd -- {} && echo && {PRINT_DIR}", quote(&self.dir));
            let printed = self.run_checked(FaultKind::WorkDirFailed, "the work directory is gone", &line, &[]).await?;
            let dir =
                printed.rsplit_once("\nsweepgrid-dir ").and_then(|(_, dir)| dir.lines().next()).unwrap_or(&self.dir);
            let staged = format!("{dir}/{}", *RUNNER_NAME);
            let helper = self.choose_helper(&staged).await?;
            let paths = Paths { dir: dir.into(), helper, runner: self.runner_path.clone().unwrap_or(staged) };
            self.paths.write().await.get_or_insert(Arc::new(paths));
        }
        Ok(())
    }

    /// Chooses the runner to use on the frontend. A frontend may have our architecture, and run the staged runner, or
    /// that of its nodes, and run the one at `runnerPath`.
    async fn choose_helper(&self, staged: &str) -> Result<String, Fault> {
        let failed = |message| Err(Fault::new(FaultKind::RunnerFailed, message));
        if let Some(path) = &self.runner_path {
            let line = format!("test -x {0} || {{ echo {0} is not an executable file >&2; exit 1; }}", quote(path));
            self.run_checked(FaultKind::RunnerFailed, "spec.runnerPath", &line, &[]).await?;
        }
        match (self.runner_problem(staged).await?, &self.runner_path) {
            (None, _) => Ok(staged.into()),
            (Some(printed), None) => failed(format!(
                "the runner does not start at the site: {printed}. If workDir is mounted noexec, choose another; \
                 on another architecture, install sweepgrid-runner there and set spec.runnerPath"
            )),
            (Some(_), Some(path)) => match self.runner_problem(path).await? {
                None => Ok(path.clone()),
                Some(printed) => {
                    failed(format!("spec.runnerPath should print {:?} for --version, and said: {printed}", banner()))
                }
            },
        }
    }

    /// Returns the site's paths, and first installs the runner if they are not known yet.
    pub async fn paths(&self) -> Result<Arc<Paths>, Fault> {
        let known = self.paths.read().await.clone();
        match known {
            Some(paths) => Ok(paths),
            None => self.install().await,
        }
    }

    /// Has the runner carry out these requests in order, and returns one reply for each.
    pub async fn call(&self, requests: &[Request]) -> Result<Vec<Reply>, Fault> {
        let paths = self.paths().await?;
        let line = format!(
            "unset SWEEPGRID_STORE {}; exec {} serve {}",
            self.variables_to_unset,
            quote(&paths.helper),
            quote(&paths.dir)
        );
        let Output { stdout, stderr, .. } = self.shell.run(&line, &encode_requests(requests)).await?;
        let failed = |why| {
            Fault::new(FaultKind::RunnerFailed, format!("the runner gave no answer ({why}): {}", last_lines(&stderr)))
        };
        let replies = decode_replies(&stdout).map_err(failed)?;
        if replies.len() != requests.len() {
            return Err(unexpected(None));
        }
        Ok(replies)
    }

    /// Makes a call that may move much data, and asks nothing of the scheduler.
    pub async fn transfer(&self, requests: &[Request]) -> Result<Vec<Reply>, Fault> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let _permit = self.transfers.acquire().await;
        self.call(requests).await
    }

    /// Makes a transfer in which every request must be answered with [`Reply::Done`].
    pub async fn transfer_and_check(&self, requests: &[Request]) -> Result<(), Fault> {
        match self.transfer(requests).await?.into_iter().find(|reply| *reply != Reply::Done) {
            Some(failed) => Err(unexpected(Some(failed))),
            None => Ok(()),
        }
    }

    /// Removes the paths that the request `listing` returns. Listing and removing are two calls, because a single call
    /// that hung could resume later, and remove files that are newer than the request.
    pub async fn clear(&self, listing: Request) -> Result<(), Fault> {
        match self.transfer(&[listing]).await?.pop() {
            Some(Reply::Paths(paths)) if paths.is_empty() => Ok(()),
            Some(Reply::Paths(paths)) => self.transfer_and_check(&[Request::Clear { paths }]).await,
            other => Err(unexpected(other)),
        }
    }

    /// Removes the site's directory, or everything in it except the checkpoints.
    ///
    /// We keep `self.paths`, so that a call which still waits for its turn fails, and does not install the runner
    /// again.
    pub async fn uninstall(&self, keep_checkpoints: bool) -> Result<(), Fault> {
        let dir = quote(&self.dir);
        let targets = if keep_checkpoints { format!("{dir}/* {dir}/{ITEMS} {dir}/{GPU_LOCKS}") } else { dir.clone() };
        // A task may have made its folders read-only.
        let mut line = format!(
            "rm -rf -- {targets} 2>/dev/null || {{ chmod -R u+rwX {targets} 2>/dev/null; rm -rf -- {targets}; }}"
        );
        if keep_checkpoints {
            let checkpoints = format!("{dir}/{CHECKPOINTS}");
            line +=
                &format!(" && {{ rmdir -- {checkpoints}/*/* {checkpoints}/* {checkpoints} {dir} 2>/dev/null; true; }}");
        }
        self.run_checked(FaultKind::WorkDirFailed, "cannot remove the pool's files", &line, &[]).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_that_comes_after_the_site_was_left_leaves_nothing_there() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("site");
        let agent = Agent::new(Shell::Here, dir.display().to_string(), None, "");
        agent.call(&[Request::Facts]).await.unwrap();
        agent.uninstall(false).await.unwrap();
        assert!(agent.call(&[Request::Facts]).await.is_err() && !dir.exists());
    }

    #[tokio::test]
    async fn a_clean_up_that_comes_late_removes_nothing_newer() {
        let home = tempfile::tempdir().unwrap();
        let agent = Agent::new(Shell::Here, home.path().display().to_string(), None, "");
        let files = |name: &str| [name, &format!(".checkpoints/{name}")].map(|path| home.path().join(path));
        let make = |name: &str| files(name).iter().for_each(|dir| std::fs::create_dir_all(dir).unwrap());
        let left = || ["kept", "stray", "newer"].map(|name| files(name).iter().filter(|dir| dir.exists()).count());
        let kept = || vec!["kept".to_string()];
        let listing = [Request::Strays { keep: kept() }, Request::Tidy { sweeps: kept(), others: true }];
        make("kept");
        make("stray");
        let named = agent.call(&listing).await.unwrap();

        make("newer");
        agent.call(&listing).await.unwrap();
        assert_eq!(left(), [2, 2, 2]);
        for reply in named {
            let Reply::Paths(paths) = reply else { panic!("{reply:?}") };
            agent.transfer_and_check(&[Request::Clear { paths }]).await.unwrap();
        }
        assert_eq!(left(), [2, 0, 2]);
        for path in ["kept", "./..", "./.checkpoints", ".items/../kept", "../kept"] {
            assert!(agent.transfer_and_check(&[Request::Clear { paths: vec![path.into()] }]).await.is_err(), "{path}");
        }
        for request in listing {
            agent.clear(request).await.unwrap();
        }
        assert_eq!(left(), [2, 0, 0]);
    }
}
