//! The testbed's pools with workers: how a test gets one, and sees its VMs behind our back.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::common::{stdout, until};
use crate::lab::{Lab, testbed};
use crate::system::command;

pub struct Cloud {
    namespace: String,
    pub name: &'static str,
    most: Cell<usize>,
}

pub fn apply_printed(lab: &Lab, pool: &str) {
    stdout(lab.try_kubectl(&["apply", "-f", "-"], &testbed(&["pool", pool])));
}

fn texts<'a>(xml: &'a str, tag: &str) -> Vec<&'a str> {
    xml.split(&format!("<{tag}>")).skip(1).map(|rest| rest.split('<').next().unwrap()).collect()
}

impl Cloud {
    /// As the testbed prints it, but for the patch of its `workers`.
    pub fn new(lab: &Lab, name: &'static str, workers: Value) -> Self {
        apply_printed(lab, name);
        let cloud = Self { namespace: lab.name.clone(), name, most: Cell::new(0) };
        lab.patch(&cloud.pool(), json!({"workers": workers}));
        cloud
    }

    pub fn pool(&self) -> String {
        format!("backendpool/{}", self.name)
    }

    pub fn ec2(&self, args: &[&str]) -> String {
        command("ec2", &[&[if self.name == "ec2" { "eu-west-3" } else { "us-east-2" }], args].concat())
    }

    fn instances(&self, states: &[&str]) -> Vec<String> {
        let tag = format!("Filter.1.Value.1={}/{}", self.namespace, self.name);
        let states = (1..).zip(states).map(|(place, state)| format!("Filter.2.Value.{place}={state}"));
        let states: Vec<_> = states.collect();
        let args =
            ["DescribeInstances", "Filter.1.Name=tag:sweepgrid.dev/pool", &tag, "Filter.2.Name=instance-state-name"];
        let xml = self.ec2(&args.into_iter().chain(states.iter().map(String::as_str)).collect::<Vec<_>>());
        texts(&xml, "instanceId")
            .into_iter()
            .map(String::from)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Those that exist. A test of libvirt has the hypervisor alone.
    pub fn vms(&self) -> Vec<String> {
        let vms = if self.name.starts_with("ec2") {
            self.instances(&["pending", "running", "stopping", "stopped", "shutting-down"])
        } else {
            let all = command("at-libvirt", &["virsh", "list", "--all", "--name"]);
            all.lines().filter(|name| name.contains(self.name)).map(String::from).collect()
        };
        self.most.set(self.most.get().max(vms.len()));
        vms
    }

    /// The most that [`Self::vms`] has seen at once.
    pub fn most(&self) -> usize {
        self.most.get()
    }

    pub fn launches(&self) -> usize {
        self.instances(&["terminated"]).len() + self.vms().len()
    }

    /// With these tags, and never joining. Returns its id.
    pub fn launch_by_hand(&self, tags: &[(&str, &str)]) -> String {
        let tag = |(place, (key, value)): (u32, &(_, _))| {
            [("Key", key), ("Value", value)].map(|(part, text)| format!("TagSpecification.1.Tag.{place}.{part}={text}"))
        };
        let tags: Vec<_> = (1..).zip(tags).flat_map(tag).collect();
        let args = "RunInstances ImageId=ami-0123456789abcdef0 InstanceType=t3.micro MinCount=1 MaxCount=1 TagSpecification.1.ResourceType=instance";
        texts(&self.ec2(&args.split(' ').chain(tags.iter().map(String::as_str)).collect::<Vec<_>>()), "instanceId")[0]
            .into()
    }

    pub fn describe(&self, id: &str) -> String {
        self.ec2(&["DescribeInstances", &format!("InstanceId.1={id}")])
    }

    pub fn is_running(&self, id: &str) -> bool {
        texts(&self.describe(id), "name").contains(&"running")
    }

    pub fn tag(&self, id: &str, key: &str) -> String {
        let xml = self.describe(id);
        let place = texts(&xml, "key").iter().position(|found| *found == key).unwrap();
        texts(&xml, "value")[place].into()
    }

    pub fn workers(&self, lab: &Lab) -> Vec<Value> {
        crate::api::list(&lab.name, &format!("workers?fieldSelector=spec.pool%3D{}", self.name))
    }

    /// Waits for a Sweep, and meanwhile counts the VMs.
    #[track_caller]
    pub fn succeeded(&self, lab: &Lab, sweep: &str) -> Value {
        lab.status_when(sweep, "has ended", |status| (self.vms(), status["completionTime"].is_string()).1);
        lab.succeeded(sweep)
    }

    /// Returns the pool's counts.
    #[track_caller]
    pub fn returns_to_zero(&self, lab: &Lab) -> Value {
        until("no VM and no Worker is left", || self.vms().is_empty() && self.workers(lab).is_empty());
        lab.status_when(&self.pool(), "has no worker", |status| status["workers"]["total"] == 0)["workers"].take()
    }
}
