//! Whatever goes wrong with a cloud, no task is lost, no VM is left or doubled, and no other VM is touched.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::common::{GATE, NOTE, assert_says, merged, until};
use crate::ec2_proxy::{Hold, Proxy};
use crate::lab::Lab;
use crate::system::System::Ec2;

fn behind_proxy(name: &str, pool: &'static str, workers: Value) -> (Lab, Cloud, Proxy) {
    let (lab, proxy) = (Lab::on(name, &[Ec2]), Proxy::new());
    let usual = json!({"max": 1, "idleTimeout": "2s", "ec2": {"endpoint": proxy.url()}});
    let cloud = Cloud::new(&lab, pool, merged(usual, workers));
    (lab, cloud, proxy)
}

fn set_user_data(lab: &Lab, cloud: &Cloud, text: &str) {
    let patch = json!({"stringData": {"user-data": text}}).to_string();
    lab.kubectl(&["patch", "secret", &format!("{}-user-data", cloud.name), "-p", &patch]);
}

#[track_caller]
fn assert_ends_well(lab: &Lab, cloud: &Cloud, sweep: &str, tasks: u32, launches: usize) {
    cloud.succeeded(lab, sweep);
    lab.scratch.assert_each_ran_once(tasks);
    cloud.returns_to_zero(lab);
    assert_eq!((cloud.most(), cloud.launches()), (1, launches));
}

#[test]
fn a_launch_that_the_operator_dies_after_is_adopted() {
    let (mut lab, cloud, proxy) = behind_proxy("dies-after", "ec2", json!({}));
    proxy.hold_next_launch(Hold::After);
    let sweep = lab.sweep(5, NOTE, json!({}));
    until("the VM is launched", || proxy.is_holding());
    lab.kill_operator();
    proxy.release();
    lab.start_operator();
    assert_ends_well(&lab, &cloud, &sweep, 5, 1);
}

#[test]
fn a_launch_that_lands_after_the_restart_is_not_doubled() {
    let (mut lab, cloud, proxy) = behind_proxy("lands-late", "ec2-hosts", json!({}));
    proxy.hold_next_launch(Hold::Before);
    let sweep = lab.sweep(5, NOTE, json!({}));
    until("the launch is on its way", || proxy.is_holding());
    lab.kill_operator();
    let listings = proxy.calls("DescribeInstances");
    lab.start_operator();
    until("it has been looked for in vain", || proxy.calls("DescribeInstances") >= listings + 3);
    proxy.release();
    assert_ends_well(&lab, &cloud, &sweep, 5, 1);
}

#[test]
fn a_lost_reply_and_a_vm_that_is_not_listed_for_30_seconds_make_one_vm() {
    let (lab, cloud, proxy) = behind_proxy("lost-reply", "ec2", json!({}));
    proxy.lose_next_launch_reply();
    proxy.hide_new_instances(Duration::from_secs(30));
    let sweep = lab.sweep(5, NOTE, json!({}));
    assert_ends_well(&lab, &cloud, &sweep, 5, 1);
    assert_eq!(proxy.calls("RunInstances"), 1);
}

fn spot_vm_is_taken_away(pool: &'static str) {
    let (lab, cloud, _proxy) = behind_proxy(&format!("spot-{pool}"), pool, json!({"ec2": {"spot": true}}));
    let script = format!(r#"touch "$SCRATCH/began-$i"; {GATE} {NOTE}"#);
    let sweep = lab.sweep(3, &script, json!({"task": {"retries": 0}}));
    until("the tasks run", || (1..=3).all(|i| lab.scratch.path(&format!("began-{i}")).exists()));
    lab.status_when(&sweep, "shows them", |status| status["tasks"]["running"] == 3);
    let id = cloud.vms().remove(0);
    assert_says(cloud.describe(&id), "<instanceLifecycle>spot<");
    cloud.ec2(&["TerminateInstances", &format!("InstanceId.1={id}")]);
    let status = lab.status_when(&cloud.pool(), "tells of it", |status| status["lastLoss"].is_string());
    assert_says(&status["lastLoss"], "its VM has ended");
    until("the tasks have died with it", || cloud.vms().iter().any(|other| *other != id));
    lab.scratch.touch("gate");
    assert_ends_well(&lab, &cloud, &sweep, 3, 2);
    assert!(lab.results(&sweep).iter().all(|row| row["sweep_attempts"] == 2));
}

#[test]
fn the_tasks_of_a_spot_worker_that_is_taken_away_run_again_with_no_retry() {
    spot_vm_is_taken_away("ec2");
}

#[test]
fn the_tasks_of_a_spot_host_that_is_taken_away_run_again_with_no_retry() {
    spot_vm_is_taken_away("ec2-hosts");
}

#[test]
fn vms_that_die_at_boot_or_never_join_are_ended_and_the_pool_says_so() {
    let (lab, cloud, _proxy) = behind_proxy("stillborn", "ec2", json!({}));
    set_user_data(&lab, &cloud, "boot: poweroff\nname: {{worker}}\n");
    let sweep = lab.sweep(5, NOTE, json!({}));
    lab.until_says(&cloud.pool(), "BootFailed", "before it joined");
    lab.until_says(&sweep, "WaitingForPool", "before it joined");

    set_user_data(&lab, &cloud, "name: {{worker}}\n");
    lab.patch(&cloud.pool(), json!({"workers": {"bootTimeout": "3s"}}));
    lab.status_when(&cloud.pool(), "gives up on one", |status| status.to_string().contains("has not joined within 3s"));

    set_user_data(&lab, &cloud, "boot: htcondor\n");
    lab.until_says(&cloud.pool(), "BadSecret", "has no {{worker}}");
    lab.patch(&cloud.pool(), json!({"workers": {"bootTimeout": "4m"}}));
    cloud.returns_to_zero(&lab);
    let failed = cloud.launches();
    set_user_data(&lab, &cloud, "boot: htcondor\nname: {{worker}}\n");
    assert_ends_well(&lab, &cloud, &sweep, 5, failed + 1);
}

#[test]
fn work_that_arrives_as_a_worker_stops_waits_for_its_place() {
    let (lab, cloud, proxy) = behind_proxy("stopping", "ec2-hosts", json!({}));
    proxy.fail("TerminateInstances", 403, "UnauthorizedOperation", "You may not terminate");
    lab.succeeded(&lab.sweep(2, NOTE, json!({})));
    until("it is being terminated", || cloud.workers(&lab)[0]["status"]["phase"] == "Terminating");
    let sweep = lab.sweep(5, NOTE, json!({}));
    lab.until_says(&sweep, "WaitingForPool", "You may not terminate");
    proxy.clear("TerminateInstances");
    assert_ends_well(&lab, &cloud, &sweep, 5, 2);
}

#[test]
fn a_pool_that_is_deleted_in_mid_run_with_its_secrets_leaves_no_vm_and_touches_no_other() {
    let (mut lab, cloud, _proxy) = behind_proxy("pool-deleted", "ec2", json!({"max": 2}));
    let script = format!("{GATE} {NOTE}");
    let sweep = lab.sweep(4, &script, json!({}));
    lab.status_when(&sweep, "runs", |status| status["tasks"]["running"] == 4);

    // A restart finds the orphan. The others differ from it in one tag each.
    lab.kill_operator();
    let [installation, pool] =
        ["installation", "pool"].map(|tag| cloud.tag(&cloud.vms()[0], &format!("sweepgrid.dev/{tag}")));
    let tagged = |installation: &str, pool: &str| {
        let keys = ["sweepgrid.dev/installation", "sweepgrid.dev/pool", "sweepgrid.dev/worker"];
        cloud.launch_by_hand(&keys.into_iter().zip([installation, pool, "ec2-forgotten"]).collect::<Vec<_>>())
    };
    let orphan = tagged(&installation, &pool);
    let strangers =
        [tagged(&"0".repeat(32), &pool), tagged(&installation, "other/ec2"), cloud.launch_by_hand(&[("Name", "web")])];
    lab.start_operator();
    until("the orphan is ended", || !cloud.is_running(&orphan));

    lab.kubectl(&["delete", "secrets,backendpools", "--all", "--timeout=4m"]);
    assert_eq!((cloud.vms(), cloud.workers(&lab)), (vec![strangers[0].clone()], vec![]));
    assert!(strangers.iter().all(|id| cloud.is_running(id)));
    until("its tasks have ended", || lab.scratch.living_tasks() == 0);
    lab.scratch.touch("gate");
    lab.local_pool("local", json!({}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
}

#[test]
fn a_refusal_shows_in_the_clouds_own_words() {
    let (mut lab, cloud, proxy) =
        behind_proxy("refusals", "ec2-hosts", json!({"ec2": {"imageId": "ami-00000000000000000"}}));
    let sweep = lab.sweep(1, NOTE, json!({}));
    lab.until_says(&cloud.pool(), "LaunchRefused", "InvalidAMIID.NotFound");

    proxy.fail("RunInstances", 400, "VcpuLimitExceeded", "You have requested more vCPU capacity");
    lab.patch(&cloud.pool(), json!({"workers": {"ec2": {"imageId": "ami-0123456789abcdef0"}}}));
    lab.status_when(&sweep, "names the quota", |status| status.to_string().contains("more vCPU capacity"));

    let mut wrong =
        merged(lab.get("secret/ec2-hosts-credentials"), json!({"stringData": {"AWS_SECRET_ACCESS_KEY": "hunter2"}}));
    wrong["metadata"] = json!({"name": "wrong"});
    lab.apply(&wrong);
    let credentials = |secret: Value| json!({"workers": {"ec2": {"secretRef": secret}}});
    lab.patch(&cloud.pool(), credentials(json!({"name": "wrong"})));
    assert!(!lab.message_when(&cloud.pool(), "CredentialsRefused").contains("hunter2"));

    lab.patch(&cloud.pool(), credentials(Value::Null));
    lab.until_says(&cloud.pool(), "Invalid", "--allow-ambient-credentials");
    lab.kill_operator();
    proxy.clear("RunInstances");
    let file = std::fs::read_to_string(crate::lab::state().join("ec2/credentials")).unwrap();
    lab.env
        .extend(file.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())));
    lab.flags.push("--allow-ambient-credentials");
    lab.start_operator();
    assert_ends_well(&lab, &cloud, &sweep, 1, 1);
}

#[test]
fn a_cloud_that_stays_away_holds_its_pool_until_that_is_abandoned() {
    let (lab, cloud, proxy) = behind_proxy("cloud-away", "ec2-hosts", json!({"min": 1}));
    lab.status_when(&cloud.pool(), "has its worker", |status| status["workers"]["ready"] == 1);
    ["DescribeInstances", "TerminateInstances"].iter().for_each(|call| proxy.fail(call, 401, "AuthFailure", "No"));
    lab.kubectl(&["delete", &cloud.pool(), "--wait=false"]);
    lab.until_says(&cloud.pool(), "CleanupBlocked", "cannot end 1 VMs");
    lab.kubectl(&["annotate", &cloud.pool(), "sweepgrid.dev/abandon=true"]);
    until("the pool is gone", || lab.get(&cloud.pool()).is_null());
    let id = cloud.vms().remove(0);
    assert_says(lab.events(), &id);
    cloud.ec2(&["TerminateInstances", &format!("InstanceId.1={id}")]);
}
