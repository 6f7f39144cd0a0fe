//! The operator against a real API server and real batch systems. Run these with hack/test.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a helper of tests fails as a test does")]

mod access;
mod api;
mod arc;
mod arc_ce;
mod bad_input;
mod believable;
mod centre;
mod chaos;
mod check;
mod cloud;
#[path = "../common/mod.rs"]
mod common;
mod contract;
mod controls;
mod deletion;
mod ec2_proxy;
mod edits;
mod failures;
mod fields;
mod files;
#[path = "../common/flows.rs"]
mod flows;
mod formats;
mod gitops;
mod gridengine;
mod guests;
mod guides;
mod helm;
mod hosts;
mod htcondor;
mod kubernetes;
mod lab;
mod leader;
mod link;
mod logins;
mod metrics;
mod nodes;
mod oar;
mod parameters;
mod parts;
mod pbs;
mod placement;
mod pools;
mod projects;
mod python;
mod ranks;
mod report;
mod restarts;
mod running;
mod s3;
mod search;
mod seeing;
mod slurm;
mod store_faults;
mod system;
mod terms;
mod together;
mod turn;
mod worker_faults;
mod workers;
mod workflows;
