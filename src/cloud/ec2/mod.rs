//! Amazon EC2, and clouds with its Query API.

mod client;
mod credentials;
mod endpoint;
mod failure;
mod instances;
#[cfg(test)]
mod mock;
mod replies;
mod requests;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use client::Client;
use credentials::Source;
use endpoint::Endpoint;
use instances::Instances;

use super::{Allowed, Kind, Owner, Provider};
use crate::api::{self, Workers};
use crate::fault::{Fault, FaultKind};
use crate::remote::SecretData;
use crate::space::Invalid;

const FIELD: &str = "spec.workers.ec2";

/// For how many seconds a new instance may be missing from listings.
const LAG: f64 = 60.0;

pub struct Ec2;

fn ec2_spec(spec: &Workers) -> Result<&api::Ec2, Invalid> {
    spec.ec2.as_ref().ok_or_else(|| Invalid::new(FIELD, "missing; give at least a region and what to launch"))
}

fn check_launch(spec: &api::Ec2) -> Result<(), Invalid> {
    match &spec.launch_template {
        Some(template) if template.id.is_some() == template.name.is_some() => {
            Err(Invalid::new(format!("{FIELD}.launchTemplate"), "give exactly one of id and name"))
        }
        None if spec.image_id.is_none() || spec.instance_type.is_none() => {
            Err(Invalid::new(FIELD, "give imageId and instanceType, or a launchTemplate"))
        }
        _ => Ok(()),
    }
}

fn check_tag(key: &str, value: &str) -> Result<(), Invalid> {
    let problem = if key == "Name" || key.starts_with("sweepgrid.dev/") {
        "sweepgrid sets Name and the keys under sweepgrid.dev/ itself; use another key"
    } else if key.to_lowercase().starts_with("aws:") {
        "keys that begin with aws: are reserved; use another key"
    } else if !(1..=127).contains(&key.chars().count()) || value.chars().count() > 256 {
        "give a key of 1 to 127 characters, and a value of at most 256"
    } else {
        return Ok(());
    };
    Err(Invalid::new(format!("{FIELD}.tags[{key:?}]"), problem))
}

impl Kind for Ec2 {
    fn is_named_in(&self, spec: &Workers) -> bool {
        spec.ec2.is_some()
    }

    fn check(&self, spec: &Workers, allowed: Allowed) -> Result<(), Invalid> {
        let spec = ec2_spec(spec)?;
        let endpoint = Endpoint::of(spec)?;
        check_launch(spec)?;
        for (key, value) in spec.tags.iter().flatten() {
            check_tag(key, value)?;
        }
        match spec.secret_ref {
            None if !allowed.ambient => Err(Invalid::new(
                format!("{FIELD}.secretRef"),
                "missing; name a Secret with credentials, or start the operator with --allow-ambient-credentials",
            )),
            // Whoever runs the endpoint could replay a signed request, and would see the session token.
            None if !endpoint.is_aws && !allowed.local => Err(Invalid::new(
                format!("{FIELD}.endpoint"),
                "the operator's own credentials go only to AWS; give secretRef, or start the operator with --allow-local",
            )),
            _ => Ok(()),
        }
    }

    fn template(&self, spec: &Workers) -> serde_json::Value {
        serde_json::json!(spec.ec2.clone().map(|spec| api::Ec2 { secret_ref: None, ..spec }))
    }

    fn ssh_only_field(&self, spec: &Workers) -> Option<&'static str> {
        spec.ec2.as_ref()?.use_public_address?.then_some("spec.workers.ec2.usePublicAddress")
    }

    fn location(&self, spec: &Workers) -> String {
        let Ok(spec) = ec2_spec(spec) else { return "ec2".into() };
        match Endpoint::of(spec) {
            Ok(Endpoint { url, is_aws: false }) => {
                format!("ec2 {} {}", spec.region, url.as_str().trim_end_matches('/'))
            }
            _ => format!("ec2 {}", spec.region),
        }
    }

    fn secret<'a>(&self, spec: &'a Workers) -> Option<&'a str> {
        Some(&spec.ec2.as_ref()?.secret_ref.as_ref()?.name)
    }

    fn listing_lag(&self) -> f64 {
        LAG
    }

    fn connect(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault> {
        let fault = |invalid: Invalid| Fault::new(FaultKind::CloudFailed, invalid.to_string());
        let spec = ec2_spec(spec).map_err(fault)?;
        let endpoint = Endpoint::of(spec).map_err(fault)?;
        let source = match &spec.secret_ref {
            Some(reference) => Source::secret(&reference.name, secret)?,
            None => Source::ambient(&spec.region)?,
        };
        Ok(Arc::new(Instances::new(Client::new(endpoint, &spec.region, source)?, spec.clone(), owner)))
    }
}
