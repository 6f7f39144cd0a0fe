//! `sweepgrid download`.

mod folder;

use std::path::PathBuf;

use anyhow::{Context, bail};
use folder::Folder;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::HumanBytes;

use super::BadInput;
use super::meter::Meter;
use super::place::{self, Source};
use super::port::step_query;
use super::results::{Choice, Condition};
use crate::space::MAIN;
use crate::store::{Download, Records};

const TASKS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// Where to make the folders, such as zeta=0.5/seed=1. Default: a folder named after the Sweep.
    #[arg(short, long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Only tasks with this for a parameter, such as zeta=0.5 or 'seed<4'. Repeat it for more conditions, or with = for
    /// more values of one parameter.
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Only the tasks of this step. Each step of a workflow has a folder of its own.
    #[arg(long, value_name = "STEP")]
    step: Option<String>,
    /// Fetch what failed tasks left, instead of the outputs of those that succeeded.
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    place: place::Args,
}

impl Args {
    fn wants(&self, download: &Download) -> Result<bool, BadInput> {
        let (names, values): (Vec<_>, Vec<_>) =
            download.point.iter().map(|(name, value)| (name.clone(), value)).unzip();
        match self.conditions.iter().map(|condition| &condition.column).find(|name| !names.contains(name)) {
            // The steps of a workflow run over different parameters.
            Some(_) if download.step.is_some() && self.step.is_none() => Ok(false),
            Some(name) => Err(BadInput(format!(
                "--where: there is no parameter {name:?}; the parameters are {}",
                names.join(", ")
            ))),
            None => {
                Ok(download.succeeded != self.failed
                    && Choice::new(self.conditions.clone(), &names)?.wants_point(&values))
            }
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (mut downloads, mut others) = (Vec::new(), 0);
    let mut consider = |download| {
        if args.wants(&download)? {
            downloads.push(download)
        } else {
            others += 1
        }
        anyhow::Ok(())
    };
    let (records, name): (Box<dyn Records>, _) = match args.place.sweep(args.name.clone(), args.step.as_deref()).await?
    {
        Source::Store(shelf, name, table) => {
            table.into_downloads().try_for_each(|download| consider(download?))?;
            (Box::new(shelf), name)
        }
        Source::Operator(port) => {
            port.lines(&format!("/outputs{}", step_query(args.step.as_deref())), |line| {
                consider(serde_json::from_slice(line)?)
            })
            .await?;
            (port, args.name.as_deref().unwrap_or_default().into())
        }
    };
    match (downloads.len(), others) {
        (0, 0) => bail!("no task of Sweep {name} has left outputs yet; a task's outputs name the files to keep"),
        (0, _) => bail!("{others} tasks have outputs, and none of them fits --where and --failed as they are given"),
        _ => {}
    }
    let (root, size) =
        (args.dir.unwrap_or_else(|| name.to_string().into()), downloads.iter().map(|download| download.bytes).sum());
    let meter = Meter::new(size);
    let fill = async |download: &Download| {
        let step = name.step(download.step.as_deref().unwrap_or(MAIN));
        let mut folder =
            Folder::new(&root, download, async |offset| Ok(records.archive(&step, &download.archive, offset).await?));
        folder.fill(&meter).await.map(|()| folder.fetched)
    };
    let fetched = stream::iter(&downloads).map(fill).buffer_unordered(TASKS_AT_ONCE);
    let fetched = fetched
        .try_fold(0, async |all, more| Ok(all + more))
        .await
        .context("the download stopped; run it again to resume")?;
    drop(meter);
    eprintln!(
        "{}: {} task(s), {}; {} had to be fetched",
        root.display(),
        downloads.len(),
        HumanBytes(size),
        HumanBytes(fetched)
    );
    Ok(())
}
