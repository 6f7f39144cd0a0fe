//! Installs the runner at a site, and calls it there.
//!
//! On a frontend the runner acts as our agent. It stays for as long as the session does, and each call gives it a list
//! of requests: to stage files, to run the scheduler's commands or to read journals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{RwLock, Semaphore};

use super::Keep;
use super::faults::{last_lines, unexpected};
use super::runners::{RUNNERS, Runner, remedy_for};
use crate::fault::{Fault, FaultKind};
use crate::remote::{CALL_TIMEOUT, Login, Output, Session, quote};
use crate::wire::banner;
use crate::wire::call::{Call, Environment, Reply, Request};
use crate::wire::layout::{CHECKPOINTS, GPU_LOCKS, ITEMS};

/// Prints the machine's architecture and the current directory. It uses `printf`, because some shells' `echo` would
/// interpret a backslash in the path.
const DESCRIBE_SITE: &str = r#"printf 'sweepgrid-site %s %s\n' "$(uname -m)" "$PWD""#;
/// This bounds the memory that transfers take on the frontend.
const TRANSFERS_AT_ONCE: usize = 4;

/// Absolute paths at the site.
#[derive(Debug, Default)]
pub struct Paths {
    /// The directory that has all of the pool's files at this site, the staged runners among them.
    pub dir: String,
    /// The runner that works on the frontend.
    pub helper: String,
    /// The pool's `runnerPath`. Without it, a job uses the staged runner of its node's architecture.
    pub runner_path: Option<String>,
}

impl Paths {
    pub fn shard(&self, shard: &str) -> String {
        format!("{}/{shard}", self.dir)
    }
}

pub struct Agent {
    pub login: Arc<Login>,
    /// The site's directory, either absolute or relative to the home directory.
    dir: String,
    /// The pool's `runnerPath`.
    runner_path: Option<String>,
    environment: Environment,
    /// The site's paths, once the runner has been installed or found.
    paths: RwLock<Option<Arc<Paths>>>,
    /// Set when the site's directory has been removed, so that a call which comes late does not make it again.
    is_uninstalled: AtomicBool,
    transfers: Semaphore,
}

/// Reads the architecture and the directory that [`DESCRIBE_SITE`] has printed.
fn parse_site(printed: &str) -> Result<(&str, &str), Fault> {
    let site = printed.lines().find_map(|line| line.strip_prefix("sweepgrid-site ")?.split_once(' '));
    site.ok_or_else(|| {
        Fault::new(FaultKind::RunnerFailed, format!("the shell did not run our command: {}", last_lines(printed)))
    })
}

impl Agent {
    pub fn new(login: Arc<Login>, dir: String, runner_path: Option<String>, mut environment: Environment) -> Self {
        // Jobs inherit the environment of the command that submits them.
        environment.unset.push("SWEEPGRID_STORE".into());
        Self {
            login,
            dir,
            runner_path,
            environment,
            paths: RwLock::default(),
            is_uninstalled: AtomicBool::new(false),
            transfers: Semaphore::new(TRANSFERS_AT_ONCE),
        }
    }

    /// Runs a line of shell and returns its output. If the line fails, the fault has this `kind` and starts with `context`.
    async fn run_checked(&self, kind: FaultKind, context: &str, line: &str, stdin: &[u8]) -> Result<String, Fault> {
        match self.login.session().await?.run(line, stdin).await? {
            Output { code: Some(0), text } => Ok(text),
            Output { text, .. } => Err(Fault::new(kind, format!("{context}: {}", last_lines(&text)))),
        }
    }

    /// Returns `None` if the program at `path` is a runner that we can talk to, and otherwise what it printed.
    async fn runner_problem(&self, path: &str) -> Result<Option<String>, Fault> {
        let Output { text, .. } =
            self.login.session().await?.run(&format!("exec {} --version", quote(path)), &[]).await?;
        Ok(text.lines().all(|line| line != banner()).then(|| last_lines(&text)))
    }

    /// Makes the site's directory, and sends each runner unless it is there already.
    pub async fn install(&self) -> Result<Arc<Paths>, Fault> {
        let dir = quote(&self.dir);
        // We look for checkpoints before any job has made their folder, and NFS would remember that it was missing.
        let mut line = format!("umask 077 && mkdir -p -- {dir}/{CHECKPOINTS} && cd -- {dir} && {DESCRIBE_SITE}");
        for Runner { file, bytes, .. } in RUNNERS.iter() {
            let is_whole = format!("test -x {file} && test $(wc -c <{file}) -eq {}", bytes.len());
            line += &format!(" && {{ {is_whole} || echo lacks {file}; }}");
        }
        let context = "cannot make the work directory; choose another spec.workDir";
        let printed = self.run_checked(FaultKind::WorkDirFailed, context, &line, &[]).await?;
        let (architecture, dir) = parse_site(&printed)?;
        for runner in RUNNERS.iter().filter(|runner| printed.contains(&format!("\nlacks {}", runner.file))) {
            self.send_runner(dir, runner).await?;
        }
        let paths = self.find_paths(architecture, dir).await?;
        *self.paths.write().await = Some(Arc::clone(&paths));
        self.is_uninstalled.store(false, Ordering::Relaxed);
        Ok(paths)
    }

    /// Returns the site's paths, after installing the runners again if a purge of the filesystem has removed any.
    pub async fn install_if_purged(&self) -> Result<Arc<Paths>, Fault> {
        let verify = |runner: &Runner| Request::Verify { file: runner.file.clone(), size: runner.bytes.len() as u64 };
        let replies = self.call(&RUNNERS.iter().map(verify).collect::<Vec<_>>()).await?;
        if replies.iter().all(|reply| *reply == Reply::Done) { self.paths().await } else { self.install().await }
    }

    async fn send_runner(&self, dir: &str, runner: &Runner) -> Result<(), Fault> {
        let path = quote(&format!("{dir}/{}", runner.file));
        // The size is checked because a dropped connection looks like the end of the file.
        let size = runner.bytes.len();
        let line = format!(
            "umask 077; t={path}.$$; cat >\"$t\" && test $(wc -c <\"$t\") -eq {size} && chmod 700 \"$t\" && mv \"$t\" {path} || {{ rm -f \"$t\"; exit 1; }}"
        );
        let context = "cannot write the runner; free some space, or choose another spec.workDir";
        self.run_checked(FaultKind::WorkDirFailed, context, &line, runner.bytes).await?;
        Ok(())
    }

    /// Finds the runner that [`Self::install`] has left at the site, and writes nothing there.
    pub async fn attach(&self) -> Result<(), Fault> {
        if self.paths.read().await.is_none() {
            let line = format!("cd -- {} && {DESCRIBE_SITE}", quote(&self.dir));
            let printed = self.run_checked(FaultKind::WorkDirFailed, "the work directory is gone", &line, &[]).await?;
            let (architecture, dir) = parse_site(&printed)?;
            let paths = self.find_paths(architecture, dir).await?;
            self.paths.write().await.get_or_insert(paths);
        }
        Ok(())
    }

    async fn find_paths(&self, architecture: &str, dir: &str) -> Result<Arc<Paths>, Fault> {
        let helper = self.choose_helper(architecture, dir).await?;
        Ok(Arc::new(Paths { dir: dir.into(), helper, runner_path: self.runner_path.clone() }))
    }

    /// Chooses the runner to use on the frontend: the staged one of its architecture, or else the one at `runnerPath`.
    async fn choose_helper(&self, architecture: &str, dir: &str) -> Result<String, Fault> {
        let failed = |message| Err(Fault::new(FaultKind::RunnerFailed, message));
        if let Some(path) = &self.runner_path {
            let line = format!("test -x {0} || {{ echo {0} is not an executable file; exit 1; }}", quote(path));
            self.run_checked(FaultKind::RunnerFailed, "spec.runnerPath", &line, &[]).await?;
        }
        let mut problem = remedy_for(architecture);
        if let Some(runner) = RUNNERS.iter().find(|runner| runner.architecture == architecture) {
            let staged = format!("{dir}/{}", runner.file);
            let Some(printed) = self.runner_problem(&staged).await? else { return Ok(staged) };
            problem = format!(
                "the runner does not start at the site: {printed}. If workDir is mounted noexec, choose another"
            );
        }
        let Some(path) = &self.runner_path else { return failed(problem) };
        match self.runner_problem(path).await? {
            None => Ok(path.clone()),
            Some(printed) => {
                failed(format!("spec.runnerPath should print {:?} for --version, and said: {printed}", banner()))
            }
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
        let session = self.login.session().await?;
        self.call_at(&session, requests, CALL_TIMEOUT).await
    }

    /// Like [`Self::call`], on a frontend of the caller's choice.
    pub async fn call_at(&self, session: &Session, requests: &[Request], limit: Duration) -> Result<Vec<Reply>, Fault> {
        let paths = self.paths().await?;
        if self.is_uninstalled.load(Ordering::Relaxed) {
            return Err(Fault::new(FaultKind::RunnerFailed, "the pool's files have been removed from the site"));
        }
        let call = Call { site: paths.dir.clone(), environment: self.environment.clone(), requests: requests.into() };
        let replies = session.call(&paths.helper, &call, limit).await?;
        if replies.iter().any(|reply| matches!(reply, Reply::Failed(why) if why.contains("Key has expired"))) {
            // Only a new login brings a new ticket.
            session.close();
            return Err(Fault::new(FaultKind::Unreachable, "the login's Kerberos ticket has expired"));
        }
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

    /// Removes the site's directory, or everything in it that is not to stay.
    pub async fn uninstall(&self, keep: &Keep) -> Result<(), Fault> {
        let dir = quote(&self.dir);
        let checkpoints = format!("{dir}/{CHECKPOINTS}");
        let keeps_any = keep.checkpoints || !keep.items.is_empty();
        let mut targets = if keeps_any { format!("{dir}/* {dir}/{GPU_LOCKS} \"$@\"") } else { dir.clone() };
        if keeps_any && !keep.checkpoints {
            targets += &format!(" {checkpoints}");
        }
        self.is_uninstalled.store(true, Ordering::Relaxed);
        // The runner that serves this session may be the one in the directory. NFS keeps a running program's file under a
        // hidden name until the program ends, and that name must not be in the directory.
        let mut line = format!(
            "for runner in {dir}/runner-*; do mv -f -- \"$runner\" {dir}.$$ && rm -f -- {dir}.$$; done 2>/dev/null; "
        );
        if keep.items.is_empty() {
            line += &format!("set -- {dir}/{ITEMS}; ");
        } else {
            let kept = keep.items.iter().map(|item| format!("{}*", quote(item))).collect::<Vec<_>>().join("|");
            line += &format!(
                "set --; for item in {dir}/{ITEMS}/*; do case ${{item##*/}} in {kept}) ;; *) set -- \"$@\" \"$item\" ;; esac; done; "
            );
        }
        // A task may have made its folders read-only.
        line += &format!(
            "rm -rf -- {targets} 2>/dev/null || {{ chmod -R u+rwX {targets} 2>/dev/null; rm -rf -- {targets}; }}"
        );
        if keeps_any {
            let folders = format!("{checkpoints}/*/* {checkpoints}/* {checkpoints} {dir}/{ITEMS} {dir}");
            line += &format!(" && {{ rmdir -- {folders} 2>/dev/null; true; }}");
        }
        self.run_checked(FaultKind::WorkDirFailed, "cannot remove the pool's files", &line, &[]).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::Logins;

    fn local_agent(dir: &std::path::Path) -> Agent {
        Agent::new(Logins::default().get(None, None), dir.display().to_string(), None, Environment::default())
    }

    #[tokio::test]
    async fn a_call_that_comes_after_the_site_was_left_leaves_nothing_there() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("site");
        let agent = local_agent(&dir);
        agent.call(&[Request::Facts]).await.unwrap();
        agent.uninstall(&Keep::default()).await.unwrap();
        assert!(agent.call(&[Request::Facts]).await.is_err() && !dir.exists());
    }

    #[tokio::test]
    async fn pools_of_one_login_share_one_runner_which_outlasts_the_first_to_leave() {
        let (home, logins) = (tempfile::tempdir().unwrap(), Logins::default());
        let agent = |name| {
            let dir = home.path().join(name).display().to_string();
            Agent::new(logins.get(None, None), dir, None, Environment::default())
        };
        let (first, second) = (agent("first"), agent("second"));
        let parent = [Request::Run { argv: ["sh", "-c", "echo $PPID"].map(String::from).into() }];
        let runner = first.call(&parent).await.unwrap();
        first.uninstall(&Keep::default()).await.unwrap();
        assert_eq!(second.call(&parent).await.unwrap(), runner);
        assert_eq!(home.path().read_dir().unwrap().count(), 1);
    }

    #[tokio::test]
    async fn a_call_is_answered_while_an_earlier_one_waits() {
        let home = tempfile::tempdir().unwrap();
        let agent = local_agent(home.path());
        agent.install().await.unwrap();
        let shell = |line: &str| {
            [Request::Shell { line: format!("cd {} && {line}", home.path().display()), stdin: vec![0; 1 << 20] }]
        };
        let (waits, opens) = (shell("until test -e gate; do sleep 0.05; done"), shell("wc -c >gate"));
        tokio::try_join!(agent.call(&waits), agent.call(&opens)).unwrap();
        assert_eq!(std::fs::read_to_string(home.path().join("gate")).unwrap().trim(), "1048576");
    }

    #[tokio::test]
    async fn a_runner_that_a_purge_has_removed_is_sent_again() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("site");
        let agent = local_agent(&dir);
        agent.install_if_purged().await.unwrap();
        std::fs::remove_dir_all(&dir).unwrap();
        let paths = agent.install_if_purged().await.unwrap();
        assert_eq!(std::fs::read(&paths.helper).unwrap(), RUNNERS[0].bytes);
    }

    #[tokio::test]
    async fn a_clean_up_that_comes_late_removes_nothing_newer() {
        let home = tempfile::tempdir().unwrap();
        let agent = local_agent(home.path());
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
