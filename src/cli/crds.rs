//! `sweepgrid crds`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use kube::ResourceExt;

use super::output::print_json;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A YAML document for each CRD.
    Yaml,
    /// One JSON List of all the CRDs.
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// Write a file for each CRD into this directory, and print nothing.
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", conflicts_with = "output_dir")]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    if args.output == Format::Json {
        return Ok(print_json(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": crate::api::crds()}))?);
    }
    for crd in crate::api::crds() {
        let yaml = format!("---\n{}", serde_saphyr::to_string(&crd)?);
        match &args.output_dir {
            None => std::io::stdout().write_all(yaml.as_bytes())?,
            Some(dir) => {
                let path = dir.join(crd.name_any() + ".yaml");
                let written = std::fs::create_dir_all(dir).and_then(|()| std::fs::write(&path, yaml));
                written.with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
    }
    Ok(())
}
