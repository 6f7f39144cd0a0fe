//! Stages the runner at a site, and calls it there.

use std::sync::{Arc, LazyLock};

use tokio::sync::{RwLock, Semaphore};

use super::faults::{last_words, unexpected};
use crate::fault::{Fault, FaultKind};
use crate::remote::{Output, Shell, quote};
use crate::wire::banner;
use crate::wire::call::{Reply, Request, decode_replies, encode_requests};
use crate::wire::layout::{CHECKPOINTS, GPU_LOCKS, ITEMS};

pub const RUNNER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runner"));
/// Named by its content, so that it is sent once per version and never changes under a running job.
static RUNNER_NAME: LazyLock<String> =
    LazyLock::new(|| format!("runner-{:.12}", blake3::hash(RUNNER).to_hex().as_str()));
/// Some shells' `echo` would read a backslash in the path.
const SAY_DIR: &str = r#"printf 'sweepgrid-dir %s\n' "$PWD""#;
/// Transfers leave sessions free for the scheduler's calls.
const TRANSFERS: usize = 4;

/// Absolute paths at the site.
#[derive(Debug, Default)]
pub struct Paths {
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
    /// Absolute, or relative to the home directory.
    dir: String,
    runner_path: Option<String>,
    /// Variables that would change what the scheduler's commands do.
    unset: &'static str,
    paths: RwLock<Option<Arc<Paths>>>,
    transfers: Semaphore,
}

impl Agent {
    pub fn new(shell: Shell, dir: String, runner_path: Option<String>, unset: &'static str) -> Self {
        Self { shell, dir, runner_path, unset, paths: RwLock::default(), transfers: Semaphore::new(TRANSFERS) }
    }

    async fn must(&self, kind: FaultKind, what: &str, line: &str, stdin: &[u8]) -> Result<String, Fault> {
        match self.shell.run(line, stdin).await? {
            Output { code: Some(0), stdout, .. } => Ok(String::from_utf8_lossy(&stdout).into_owned()),
            Output { stderr, .. } => Err(Fault::new(kind, format!("{what}: {}", last_words(&stderr)))),
        }
    }

    /// `None` if it is a runner that we can talk to; otherwise what it said.
    async fn try_runner(&self, path: &str) -> Result<Option<String>, Fault> {
        let Output { stdout, stderr, .. } =
            self.shell.run(&format!("echo; exec {} --version", quote(path)), &[]).await?;
        let stdout = String::from_utf8_lossy(&stdout);
        Ok((!stdout.lines().any(|line| line == banner())).then(|| last_words(&format!("{stdout}\n{stderr}"))))
    }

    pub async fn install(&self) -> Result<Arc<Paths>, Fault> {
        let (dir, name) = (quote(&self.dir), &*RUNNER_NAME);
        let line = format!(
            "umask 077 && mkdir -p -- {dir} && cd -- {dir} && echo && if test -x {name}; then echo has; else echo lacks; fi && {SAY_DIR}"
        );
        let said = self
            .must(FaultKind::WorkDirFailed, "cannot make the work directory; choose another spec.workDir", &line, &[])
            .await?;
        let lost = || {
            Fault::new(
                FaultKind::RunnerFailed,
                format!("the login shell did not run our command: {}", last_words(&said)),
            )
        };
        let (before, dir) = said.rsplit_once("\nsweepgrid-dir ").ok_or_else(lost)?;
        let dir = dir.lines().next().ok_or_else(lost)?.to_string();
        let staged = format!("{dir}/{name}");
        if before.ends_with("lacks") {
            // The size is checked because a dropped connection looks like the end of the file.
            let (path, size) = (quote(&staged), RUNNER.len());
            let line = format!(
                "umask 077; t={path}.$$; cat >\"$t\" && test $(wc -c <\"$t\") -eq {size} && chmod 700 \"$t\" && mv \"$t\" {path} || {{ rm -f \"$t\"; exit 1; }}"
            );
            self.must(
                FaultKind::WorkDirFailed,
                "cannot write the runner; free some space, or choose another spec.workDir",
                &line,
                RUNNER,
            )
            .await?;
        }
        let helper = self.choose_helper(&staged).await?;
        let paths = Arc::new(Paths { dir, helper, runner: self.runner_path.clone().unwrap_or(staged) });
        *self.paths.write().await = Some(Arc::clone(&paths));
        Ok(paths)
    }

    /// Finds the runner that [`Self::install`] has left, and writes nothing.
    pub async fn attach(&self) -> Result<(), Fault> {
        if self.paths.read().await.is_none() {
            let line = format!("cd -- {} && echo && {SAY_DIR}", quote(&self.dir));
            let said = self.must(FaultKind::WorkDirFailed, "the work directory is gone", &line, &[]).await?;
            let dir = said.rsplit_once("\nsweepgrid-dir ").and_then(|(_, dir)| dir.lines().next()).unwrap_or(&self.dir);
            let staged = format!("{dir}/{}", *RUNNER_NAME);
            let helper = self.choose_helper(&staged).await?;
            let paths = Paths { dir: dir.into(), helper, runner: self.runner_path.clone().unwrap_or(staged) };
            self.paths.write().await.get_or_insert(Arc::new(paths));
        }
        Ok(())
    }

    /// A frontend may share its architecture with us, or with its nodes.
    async fn choose_helper(&self, staged: &str) -> Result<String, Fault> {
        let failed = |message| Err(Fault::new(FaultKind::RunnerFailed, message));
        if let Some(path) = &self.runner_path {
            let line = format!("test -x {0} || {{ echo {0} is not an executable file >&2; exit 1; }}", quote(path));
            self.must(FaultKind::RunnerFailed, "spec.runnerPath", &line, &[]).await?;
        }
        match (self.try_runner(staged).await?, &self.runner_path) {
            (None, _) => Ok(staged.into()),
            (Some(words), None) => failed(format!(
                "the runner does not start at the site: {words}. If workDir is mounted noexec, choose another; \
                 on another architecture, install sweepgrid-runner there and set spec.runnerPath"
            )),
            (Some(_), Some(path)) => match self.try_runner(path).await? {
                None => Ok(path.clone()),
                Some(words) => {
                    failed(format!("spec.runnerPath should print {:?} for --version, and said: {words}", banner()))
                }
            },
        }
    }

    pub async fn paths(&self) -> Result<Arc<Paths>, Fault> {
        let known = self.paths.read().await.clone();
        match known {
            Some(paths) => Ok(paths),
            None => self.install().await,
        }
    }

    /// Returns one reply for each request.
    pub async fn call(&self, requests: &[Request]) -> Result<Vec<Reply>, Fault> {
        let paths = self.paths().await?;
        let line =
            format!("unset SWEEPGRID_STORE {}; exec {} serve {}", self.unset, quote(&paths.helper), quote(&paths.dir));
        let Output { stdout, stderr, .. } = self.shell.run(&line, &encode_requests(requests)).await?;
        let failed = |why| {
            Fault::new(FaultKind::RunnerFailed, format!("the runner gave no answer ({why}): {}", last_words(&stderr)))
        };
        Some(decode_replies(&stdout).map_err(failed)?)
            .filter(|replies| replies.len() == requests.len())
            .ok_or_else(|| unexpected(None))
    }

    /// A call that may move much data, and asks nothing of the scheduler.
    pub async fn transfer(&self, requests: &[Request]) -> Result<Vec<Reply>, Fault> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let _permit = self.transfers.acquire().await;
        self.call(requests).await
    }

    pub async fn do_transfer(&self, requests: &[Request]) -> Result<(), Fault> {
        let failed = self.transfer(requests).await?.into_iter().find(|reply| *reply != Reply::Done);
        failed.map_or(Ok(()), |reply| Err(unexpected(Some(reply))))
    }

    /// Removes what a request names. It takes two calls, since one that hung could go on when there are newer files.
    pub async fn clear(&self, naming: Request) -> Result<(), Fault> {
        match self.transfer(&[naming]).await?.pop() {
            Some(Reply::Paths(paths)) if paths.is_empty() => Ok(()),
            Some(Reply::Paths(paths)) => self.do_transfer(&[Request::Clear { paths }]).await,
            other => Err(unexpected(other)),
        }
    }

    /// The paths are kept, so that a call which still waits for its turn fails, and does not install the runner again.
    pub async fn uninstall(&self, keep_checkpoints: bool) -> Result<(), Fault> {
        let dir = quote(&self.dir);
        let doomed = if keep_checkpoints { format!("{dir}/* {dir}/{ITEMS} {dir}/{GPU_LOCKS}") } else { dir.clone() };
        // A task may have made its folders read-only.
        let mut line =
            format!("rm -rf -- {doomed} 2>/dev/null || {{ chmod -R u+rwX {doomed} 2>/dev/null; rm -rf -- {doomed}; }}");
        if keep_checkpoints {
            let checkpoints = format!("{dir}/{CHECKPOINTS}");
            line +=
                &format!(" && {{ rmdir -- {checkpoints}/*/* {checkpoints}/* {checkpoints} {dir} 2>/dev/null; true; }}");
        }
        self.must(FaultKind::WorkDirFailed, "cannot remove the pool's files", &line, &[]).await.map(drop)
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
        let naming = [Request::Strays { keep: kept() }, Request::Tidy { sweeps: kept(), others: true }];
        ["kept", "stray"].into_iter().for_each(make);
        let named = agent.call(&naming).await.unwrap();

        make("newer");
        agent.call(&naming).await.unwrap();
        assert_eq!(left(), [2, 2, 2]);
        for reply in named {
            let Reply::Paths(paths) = reply else { panic!("{reply:?}") };
            agent.do_transfer(&[Request::Clear { paths }]).await.unwrap();
        }
        assert_eq!(left(), [2, 0, 2]);
        for path in ["kept", "./..", "./.checkpoints", ".items/../kept", "../kept"] {
            assert!(agent.do_transfer(&[Request::Clear { paths: vec![path.into()] }]).await.is_err(), "{path}");
        }
        for request in naming {
            agent.clear(request).await.unwrap();
        }
        assert_eq!(left(), [2, 0, 0]);
    }
}
