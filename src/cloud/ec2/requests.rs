//! The three calls that we make, as the parameters of the Query API.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::api;
use crate::cloud::Owner;
use crate::names::{InstanceId, WorkerName};

pub const INSTALLATION_TAG: &str = "sweepgrid.dev/installation";
pub const POOL_TAG: &str = "sweepgrid.dev/pool";
pub const WORKER_TAG: &str = "sweepgrid.dev/worker";

/// One call to the API. The type does not implement `Debug`, because the user data in it is secret.
pub struct Request {
    pub action: &'static str,
    parameters: Vec<(String, String)>,
}

impl Request {
    fn new(action: &'static str) -> Self {
        Self { action, parameters: vec![("Action".into(), action.into()), ("Version".into(), "2016-11-15".into())] }
    }

    fn set(&mut self, name: impl Into<String>, value: &str) {
        self.parameters.push((name.into(), value.into()));
    }

    fn set_some(&mut self, name: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    /// Keeps a new instance's tags out of its metadata, whatever the account or the template says.
    pub fn with_tags_hidden(mut self) -> Self {
        self.set("MetadataOptions.InstanceMetadataTags", "disabled");
        self
    }

    pub fn user_data(&self) -> Option<&str> {
        self.parameters.iter().find(|(name, _)| name == "UserData").map(|(_, value)| value.as_str())
    }

    pub fn body(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish()
    }
}

fn own_tags<'a>(owner: &'a Owner, worker: Option<&'a WorkerName>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let worker = worker.map(|worker| (WORKER_TAG, &**worker));
    [(INSTALLATION_TAG, &*owner.installation), (POOL_TAG, &*owner.pool)].into_iter().chain(worker)
}

/// The token that makes a launch idempotent. It covers the subnet, because EC2 refuses a token that is used again with
/// other parameters. It has 64 characters, which is the most that EC2 allows.
fn client_token(owner: &Owner, worker: &WorkerName, subnet: Option<&str>) -> String {
    let parts = [&owner.installation, &owner.pool, &**worker, subnet.unwrap_or_default()];
    blake3::hash(parts.join("\n").as_bytes()).to_hex().to_string()
}

pub fn run(spec: &api::Ec2, owner: &Owner, worker: &WorkerName, subnet: Option<&str>, user_data: &[u8]) -> Request {
    let mut request = Request::new("RunInstances");
    request.set("MinCount", "1");
    request.set("MaxCount", "1");
    request.set("ClientToken", &client_token(owner, worker, subnet));
    request.set("InstanceInitiatedShutdownBehavior", "terminate");
    request.set("UserData", &BASE64_STANDARD.encode(user_data));
    request.set_some("ImageId", spec.image_id.as_deref());
    request.set_some("InstanceType", spec.instance_type.as_deref());
    request.set_some("SubnetId", subnet);
    for (n, group) in (1..).zip(spec.security_group_ids.iter().flatten()) {
        request.set(format!("SecurityGroupId.{n}"), group);
    }
    if let Some(template) = &spec.launch_template {
        request.set_some("LaunchTemplate.LaunchTemplateId", template.id.as_deref());
        request.set_some("LaunchTemplate.LaunchTemplateName", template.name.as_deref());
        request.set_some("LaunchTemplate.Version", template.version.as_deref());
        // A template could otherwise make a VM that we cannot end.
        request.set("DisableApiTermination", "false");
    }
    if spec.spot == Some(true) {
        request.set("InstanceMarketOptions.MarketType", "spot");
        // A persistent request would replace the VM behind our back.
        request.set("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time");
        request.set("InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior", "terminate");
    }
    for (n, resource) in (1..).zip(["instance", "volume"]) {
        request.set(format!("TagSpecification.{n}.ResourceType"), resource);
        let users = spec.tags.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
        for (m, (key, value)) in (1..).zip(own_tags(owner, Some(worker)).chain([("Name", &**worker)]).chain(users)) {
            request.set(format!("TagSpecification.{n}.Tag.{m}.Key"), key);
            request.set(format!("TagSpecification.{n}.Tag.{m}.Value"), value);
        }
    }
    request
}

pub fn describe(owner: &Owner, worker: Option<&WorkerName>, page: Option<&str>) -> Request {
    let mut request = Request::new("DescribeInstances");
    for (n, (key, value)) in (1..).zip(own_tags(owner, worker)) {
        request.set(format!("Filter.{n}.Name"), &format!("tag:{key}"));
        request.set(format!("Filter.{n}.Value.1"), value);
    }
    request.set("MaxResults", "500");
    request.set_some("NextToken", page);
    request
}

pub fn terminate(ids: &[InstanceId]) -> Request {
    let mut request = Request::new("TerminateInstances");
    for (n, id) in (1..).zip(ids) {
        request.set(format!("InstanceId.{n}"), id);
    }
    request
}
